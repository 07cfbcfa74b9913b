package main

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/varve-io/varve/bench/internal/disk"
	"github.com/varve-io/varve/bench/internal/flow"
	"github.com/varve-io/varve/bench/internal/peer"
)

var (
	nullStock   = contender{peer.Null, peer.Stock}
	pulsarAlone = contender{Peer: peer.PulsarFsync}
)

func (r *results) set(at cell, measured figures) {
	r.Samples = slices.DeleteFunc(r.Samples, func(s sample) bool { return s.cell == at })
	r.add(sample{cell: at, Figures: measured})
}

// withDisk has one that takes so many messages of 1 KiB a second at its best size, and half that at the others.
func withDisk(perSecond float64) *results {
	r, rates := new(results), figures{}
	for _, size := range disk.BytesPerSync {
		rates[diskRate(size)] = perSecond * 1024 / 2
	}
	rates[diskRate(disk.BytesPerSync[1])] *= 2
	r.set(floorCell, rates)
	return r
}

func rivalryOf(client, peerName string) rivalry {
	return rivalries[slices.IndexFunc(rivalries, func(v rivalry) bool { return v.client == client && v.peer.Peer == peerName })]
}

// wantVerdicts checks the targets whose measures start with a prefix.
func wantVerdicts(t *testing.T, r *results, prefix string, want ...verdict) {
	t.Helper()
	var got []verdict
	for _, row := range targetTable(r).Rows {
		if strings.HasPrefix(row[0], prefix) {
			got = append(got, verdict(row[len(row)-1]))
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("%q gets %q, want %q", prefix, got, want)
	}
}

func TestNothingIsMetWithoutFigures(t *testing.T) {
	r := new(results)
	wantVerdicts(t, r, "", slices.Repeat([]verdict{notMeasured}, len(targetTable(r).Rows))...)
}

func TestTheLimitIsTheLowerOfClientAndBestDisk(t *testing.T) {
	r := withDisk(200)
	if got := r.limit(flow.Live1K, peer.Stock); !math.IsNaN(got) {
		t.Errorf("without the null broker the limit is %v", got)
	}
	for client, want := range map[float64]float64{150: 150, 500: 200} {
		r.set(cellOf(flow.Live1K, nullStock), figures{messagesPerSecond: client})
		if got := r.limit(flow.Live1K, peer.Stock); got != want {
			t.Errorf("with a client limit of %v the limit is %v, want %v", client, got, want)
		}
	}
	for rate, want := range map[float64]verdict{150: met, 149: missed} {
		r.set(cellOf(flow.Live1K, nullStock), figures{messagesPerSecond: 200})
		r.set(cellOf(flow.Live1K, varveStock), figures{messagesPerSecond: rate})
		wantVerdicts(t, r, "publish, stock client, "+flow.Live1K.Title, want)
	}
}

func TestARateIsJudgedAgainstItsPeer(t *testing.T) {
	for _, c := range []struct {
		client, peer                string
		null, ours, theirs, cpuOver float64
		want                        verdict
	}{
		{peer.Stock, peer.PulsarFsync, 900, 200, 100, 1, met},
		{peer.Stock, peer.PulsarFsync, 900, 199, 100, 9, missed}, // The client is not the limit.
		{peer.Stock, peer.PulsarFsync, 190, 150, 100, 3, metByCPU},
		{peer.Stock, peer.PulsarFsync, 190, 150, 100, 2.9, missed},
		{peer.Stock, peer.PulsarFsync, 190, 99, 100, 9, missed},
		{peer.Stock, peer.PulsarFsync, math.NaN(), 150, 100, 9, missed},
		{peer.Stock, peer.KafkaFsync, 900, 100, 100, 1, missed},
		{peer.Stock, peer.Kafka, 900, 100, 100, 1, met},
		{peer.Stock, peer.Kafka, 100, 90, 500, 1, metByLimit},
		{peer.Stock, peer.Kafka, 100, 89, 500, 9, missed},
		{peer.SDK, peer.Kafka, 100, 100, 500, 1, missed}, // The stock client's limit is not the SDK's.
		{peer.SDK, peer.Kafka, 100, 900, 2000, 1, metByLimit},
		{peer.SDK, peer.RabbitMQ, 900, 100, 10, 1, met},
		{peer.Stock, peer.JetStreamFsync, 900, 99, 10, 1, missed},
		{peer.Stock, peer.RabbitMQ, 100, 100, math.NaN(), 1, notMeasured},
	} {
		r, v, w := withDisk(1000), rivalryOf(c.client, c.peer), flow.Publish1K
		r.set(cellOf(w, nullStock), figures{messagesPerSecond: c.null})
		r.set(cellOf(w, v.varve()), figures{messagesPerSecond: c.ours, cpuPerMillion: 1})
		r.set(cellOf(w, v.peer), figures{messagesPerSecond: c.theirs, cpuPerMillion: c.cpuOver})
		if got := r.judge(w, v); got != c.want {
			t.Errorf("%+v gets %q", c, got)
		}
	}
}

func TestARivalryIsMetOnlyInEveryWorkload(t *testing.T) {
	r, v := new(results), rivalryOf(peer.SDK, peer.KafkaFsync)
	for _, w := range flow.FlatOut {
		wantVerdicts(t, r, "rate, "+v.title(), notMeasured)
		r.set(cellOf(w, v.varve()), figures{messagesPerSecond: 2})
		r.set(cellOf(w, v.peer), figures{messagesPerSecond: 1})
	}
	wantVerdicts(t, r, "rate, "+v.title(), met)
	r.set(cellOf(flow.Live1K, v.peer), figures{messagesPerSecond: 3})
	wantVerdicts(t, r, "rate, "+v.title(), missed)
}

func TestLatencyIsComparedAtHalfOfTheSlowerPeak(t *testing.T) {
	r, v := new(results), rivalryOf(peer.Stock, peer.KafkaFsync)
	r.set(cellOf(flow.Live1K, v.varve()), figures{messagesPerSecond: 400})
	for peak, want := range map[float64]int{100: 50, 900: 200, math.NaN(): 0} {
		r.set(cellOf(flow.Live1K, v.peer), figures{messagesPerSecond: peak})
		if got := r.halfOfSlowerPeak(halfPeakBatched, v); got != want {
			t.Errorf("a peer's peak of %v gives %d, want %d", peak, got, want)
		}
	}
	r.set(v.duelCell(halfPeakBatched), figures{p99Millis: 1, peerP99Millis: 2})
	for p99, want := range map[float64]verdict{1.9: met, 2: missed, math.NaN(): notMeasured} {
		r.set(v.duelCell(halfPeakUnbatched), figures{p99Millis: p99, peerP99Millis: 2})
		wantVerdicts(t, r, "p99 at half of the slower peak, "+v.title(), want)
	}
}

func TestASynchronousPublishIsJudgedOnBothReadings(t *testing.T) {
	r := new(results)
	r.set(cellOf(syncPublish, varveStock), figures{p50Millis: 5.5})
	r.set(cellOf(syncPublish, contender{peer.Varve, peer.SDK}), figures{p50Millis: 6.5})
	wantVerdicts(t, r, "one synchronous", notMeasured, notMeasured, notMeasured, notMeasured)
	r.set(floorCell, figures{appendSyncMillis: 2, roundTripMillis: 1})
	wantVerdicts(t, r, "one synchronous", met, missed, missed, missed)
}

func TestMemoryIsComparedOnlyIfBothKeptUp(t *testing.T) {
	r := new(results)
	r.set(cellOf(sameLoad, varveAlone), figures{peakMiB: 200, offeredPerSecond: 100, messagesPerSecond: 100})
	for _, c := range []struct {
		mib, taken float64
		want       verdict
	}{{1000, 95, met}, {999, 95, missed}, {5000, 80, notMeasured}} {
		r.set(cellOf(sameLoad, pulsarAlone), figures{peakMiB: c.mib, offeredPerSecond: 100, messagesPerSecond: c.taken})
		wantVerdicts(t, r, "peak memory", c.want)
	}
}

func TestStartingRestingAndWriting(t *testing.T) {
	r := new(results)
	r.set(cellOf(startup, pulsarAlone), figures{startSeconds: 10})
	r.set(cellOf(startup, varveAlone), figures{startSeconds: 0.4, restartSeconds: 0.6, idleMiB: 99})
	r.set(cellOf(flow.Publish1K, varveStock), figures{processBytesPerByte: 1.2, messagesPerSecond: 200})
	r.set(cellOf(flow.Publish1K, contender{peer.JetStream, peer.NATS}), figures{messagesPerSecond: 100})
	wantVerdicts(t, r, "start to ready", met, missed)
	wantVerdicts(t, r, "idle", met)
	wantVerdicts(t, r, "bytes written", missed)
	wantVerdicts(t, r, "1 KiB batched, stock client, to JetStream", met)
}
