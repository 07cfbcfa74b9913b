package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/varve-io/varve/bench/internal/admin"
	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/lean"
	"github.com/varve-io/varve/bench/internal/store"
	"github.com/varve-io/varve/bench/internal/system"
)

const (
	uploadRate        metric = "upload MiB/s"
	putRate           metric = "put MiB/s"
	unsignedPutRate   metric = "unsigned put MiB/s"
	releaseSeconds    metric = "release s"
	replayRate        metric = "replay MiB/s"
	stockReplayRate   metric = "stock replay MiB/s"
	proxiedReplayRate metric = "proxied replay MiB/s"
	delayedReplayRate metric = "delayed replay MiB/s"
	getRate           metric = "get MiB/s"
	delayedGetRate    metric = "delayed get MiB/s"
	replayRequests    metric = "replay requests"

	firstRequestsByID   metric = "by id, to first"
	allRequestsByID     metric = "by id, to quiet"
	firstRequestsByTime metric = "by time, to first"
	allRequestsByTime   metric = "by time, to quiet"
	firstRequestsAtEnd  metric = "at an end, to first"
	allRequestsAtEnd    metric = "at an end, to quiet"

	smallUploadPeakMiB metric = "small upload peak MiB"
	largeUploadPeakMiB metric = "large upload peak MiB"
	smallPeakMiB       metric = "small peak MiB"
	largePeakMiB       metric = "large peak MiB"
)

const (
	historyTopic = "history"
	mebibyte     = 1 << 20
)

var (
	offloadTransfer = workload{name: "offload-transfer", kind: offloading, payloadBytes: 1024, batched: true}
	offloadSeek     = workload{name: "offload-seek", kind: offloading, payloadBytes: 1024, batched: true}
	offloadMemory   = workload{name: "offload-memory", kind: offloading, payloadBytes: 1024, batched: true}
	offloadLive     = workload{name: "offload-live", kind: offloading, payloadBytes: 1024, batched: true}

	offloadWorkloads = []workload{offloadTransfer, offloadSeek, offloadMemory, offloadLive}
)

func (o options) lacksStoreFor(w workload) bool { return w.kind == offloading && o.minio == "" }

func (o options) asksForOffload() bool {
	return slices.ContainsFunc(o.workloads, func(w workload) bool { return w.kind == offloading })
}

func (o options) startsMinIO() bool { return o.asksForOffload() && o.minio != "" }

func (m measurement) measureOffload(ctx context.Context, into sample) error {
	switch m.workload {
	case offloadTransfer:
		return m.measureTransfers(ctx, into)
	case offloadSeek:
		return m.measureColdSeeks(ctx, into)
	case offloadMemory:
		return m.measureOffloadMemory(ctx, into)
	default:
		return m.measureLive(ctx, into)
	}
}

// history is a filled topic in a server's directory, and a running MinIO for it to go to.
type history struct {
	measurement
	minio store.Endpoint
	// bytes is the size of its ledgers, which is a little more than that of its messages.
	messages, bytes int64
	scratch         string
}

// withHistory has no Varve running when it calls use.
func (m measurement) withHistory(ctx context.Context, payloadBytes int64, ledgers int, use func(context.Context, history) error) error {
	return harness.InFreshDir(m.dataDir, func(dir string) error {
		objects, err := os.MkdirTemp(cmp.Or(m.minioDir, dir), "minio")
		if err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(objects) }()
		minio, err := store.Start(ctx, m.minio, objects)
		if err != nil {
			return err
		}
		defer minio.Kill()
		ctx, cancel := minio.WhileAlive(ctx)
		defer cancel()

		h := history{measurement: m, minio: minio.Endpoint, messages: payloadBytes / int64(m.workload.payloadBytes), scratch: dir}
		h.dataDir = filepath.Join(dir, "varve")
		if h.bytes, err = h.fillLedgers(ctx, payloadBytes, ledgers); err == nil {
			err = use(ctx, h)
		}
		return cmp.Or(context.Cause(ctx), err)
	})
}

func (h history) fillLedgers(ctx context.Context, payloadBytes int64, ledgers int) (total int64, err error) {
	// A tenth more leaves room for framing.
	ledgerBytes := payloadBytes / int64(ledgers) * 11 / 10
	err = h.onServer(ctx, h.minio, func(ctx context.Context, server *system.Server) error {
		if err := h.fill(ctx, server.OnTopic(historyTopic, h.Pulsar), h.messages); err != nil {
			return err
		}
		sizes, err := historyOn(server).Ledgers(ctx)
		// Of several, each runs over by up to a batch, so there may be fewer.
		if err == nil && (len(sizes) == 1) != (ledgers == 1) {
			return fmt.Errorf("the topic has %d ledgers instead of %d", len(sizes), ledgers)
		}
		for _, size := range sizes {
			total += size
		}
		return err
	}, "--ledger-max-bytes", fmt.Sprint(ledgerBytes), "--ledger-max-entries", fmt.Sprint(2*h.messages))
	return total, err
}

// onServer runs a new Varve for the length of use.
func (h history) onServer(ctx context.Context, endpoint store.Endpoint, use func(context.Context, *system.Server) error, flags ...string) error {
	h.system = system.VarveWith(store.VarveVariables(), h.varve, h.Pulsar, h.onTimedPart != nil, append(endpoint.VarveFlags(), flags...)...)
	return h.serve(ctx, use)
}

// onLoaded is onServer with the topic loaded, and nothing of it cached.
func (h history) onLoaded(ctx context.Context, endpoint store.Endpoint, use func(context.Context, *system.Server) error) error {
	return h.onServer(ctx, endpoint, func(ctx context.Context, server *system.Server) error {
		if _, err := historyOn(server).Ledgers(ctx); err != nil {
			return err
		}
		harness.Settle()
		return use(ctx, server)
	})
}

func historyOn(server *system.Server) admin.Topic {
	return admin.Topic{Broker: admin.Broker(server.HTTPURLs[0]), Name: historyTopic}
}

// plain is as many bytes as the topic's, for minio-go to move.
func (h history) plain(name string) store.Plain {
	return store.Plain{Dir: h.scratch, Name: name, Bytes: h.bytes}
}

// awaitCollected keeps the bookie's removal of the released ledgers out of what comes next.
func (h history) awaitCollected(ctx context.Context, server *system.Server) error {
	if h.bytes < fullLedgerBytes {
		return nil // It is not judged, and the wait would be most of a quick run.
	}
	return historyOn(server).AwaitLogBelow(ctx, h.bytes/4)
}

func (h history) releaseAndCollect(ctx context.Context, server *system.Server) error {
	if err := historyOn(server).Release(ctx); err != nil {
		return err
	}
	return h.awaitCollected(ctx, server)
}

func (h history) throughProxy(delay time.Duration, use func(*store.Proxy) error) error {
	proxy, err := store.StartProxy(h.minio, delay)
	if err != nil {
		return err
	}
	defer proxy.Close()
	return use(proxy)
}

// replay checks every message.
func (h history) replay(ctx context.Context, server *system.Server) error {
	_, err := h.listBatches(ctx, server)
	return err
}

func (h history) listBatches(ctx context.Context, server *system.Server) ([]lean.Batch, error) {
	conn, err := lean.Dial(ctx, server.PulsarURL, historyTopic)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.Replay(h.messages, h.workload.payloadBytes)
}

// fromStore fails unless the server fetches the whole topic from the store during read, and nothing from its bookie.
func (h history) fromStore(ctx context.Context, server *system.Server, read func() error) error {
	bytesRead := func() (store, bookie float64, err error) {
		if store, err = historyOn(server).Metric(ctx, "varve_offload_read_bytes_total"); err == nil {
			bookie, err = historyOn(server).Metric(ctx, "varve_bookie_read_bytes_total")
		}
		return store, bookie, err
	}
	storeBefore, bookieBefore, err := bytesRead()
	if err != nil {
		return err
	}
	if err := read(); err != nil {
		return err
	}
	storeAfter, bookieAfter, err := bytesRead()
	if err == nil && (bookieAfter > bookieBefore || storeAfter-storeBefore < float64(h.bytes)) {
		err = fmt.Errorf("a cold replay of %d bytes read %.0f from the store and %.0f from the bookie", h.bytes, storeAfter-storeBefore, bookieAfter-bookieBefore)
	}
	return err
}
