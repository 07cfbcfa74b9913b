package main

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/bench/internal/lean"
	"github.com/varve-io/varve/bench/internal/message"
	"github.com/varve-io/varve/bench/internal/store"
	"github.com/varve-io/varve/bench/internal/system"
	"github.com/varve-io/varve/bench/internal/tenant"
)

// soughtLedgers are several, so that a seek by time has to find the right one.
const soughtLedgers = 8

func (o options) soughtBytes() int64 { return o.maxBytes / 4 }

// randomSeeks is how many a round has of each kind.
func (o options) randomSeeks() int { return max(1, int(o.duration/(600*time.Millisecond))) }

// quietSpan is how long the store must have no request for a seek to be over.
func (o options) quietSpan() time.Duration {
	return min(max(o.duration/10, 50*time.Millisecond), time.Second)
}

// coldSeek is a move of a reader, and where its requests are recorded.
type coldSeek struct {
	move func(pulsar.Reader) error
	// The next message must be from earliest to latest.
	earliest, latest int64
	toFirst, toQuiet metric
}

func seekByID(to lean.Batch, toFirst, toQuiet metric) coldSeek {
	id := pulsar.NewMessageID(int64(to.ID.Ledger), to.ID.Entry, 0, 0)
	// By default, the reader drops the message that it sought.
	return coldSeek{func(r pulsar.Reader) error { return r.Seek(id) }, to.First, to.First + 1, toFirst, toQuiet}
}

func seekByTime(all []lean.Batch, to time.Time, toFirst, toQuiet metric) coldSeek {
	first := all[slices.IndexFunc(all, func(b lean.Batch) bool { return !b.Stored.Before(to) })].First
	return coldSeek{func(r pulsar.Reader) error { return r.SeekByTime(to) }, first, first, toFirst, toQuiet}
}

// planSeeks adds a ledger's last batch to the random places, since the reader's queue then reaches into the next object.
func planSeeks(all []lean.Batch, random int) (seeks []coldSeek) {
	// The very last batch may have only the message that is dropped.
	anywhere := func() lean.Batch { return all[rand.N(len(all)-1)] }
	for range random {
		seeks = append(seeks, seekByID(anywhere(), firstRequestsByID, allRequestsByID), seekByTime(all, anywhere().Stored, firstRequestsByTime, allRequestsByTime))
	}
	var ends []lean.Batch
	for i, next := range all[1:] {
		if next.ID.Ledger != all[i].ID.Ledger {
			ends = append(ends, all[i])
		}
	}
	end := ends[rand.N(len(ends))]
	return append(seeks, seekByID(end, firstRequestsAtEnd, allRequestsAtEnd), seekByTime(all, end.Stored, firstRequestsAtEnd, allRequestsAtEnd))
}

func (m measurement) measureColdSeeks(ctx context.Context, into sample) error {
	return m.withHistory(ctx, m.soughtBytes(), soughtLedgers, func(ctx context.Context, h history) error {
		var batches []lean.Batch
		err := h.onLoaded(ctx, h.minio, func(ctx context.Context, server *system.Server) (err error) {
			if batches, err = h.listBatches(ctx, server); err != nil {
				return err
			}
			if err := historyOn(server).Offload(ctx); err != nil {
				return err
			}
			return historyOn(server).Release(ctx)
		})
		if err != nil {
			return err
		}
		return h.throughProxy(0, func(proxy *store.Proxy) error {
			for _, seek := range planSeeks(batches, m.randomSeeks()) {
				// Each has a new server, which has not even an index in its cache.
				err := h.onServer(ctx, proxy.Endpoint, func(ctx context.Context, server *system.Server) error {
					return h.countRequests(ctx, server, proxy, seek, into)
				})
				if err != nil {
					return fmt.Errorf("seeking message %d: %w", seek.earliest, err)
				}
			}
			return nil
		})
	})
}

// countRequests keeps the worst of each kind.
func (h history) countRequests(ctx context.Context, server *system.Server, proxy *store.Proxy, seek coldSeek, into sample) error {
	client, err := tenant.Connect(server.PulsarURL)
	if err != nil {
		return err
	}
	defer system.CloseSoon(client)
	reader, err := client.CreateReader(pulsar.ReaderOptions{Topic: historyTopic, StartMessageID: pulsar.LatestMessageID()})
	if err != nil {
		return err
	}
	if err := proxy.AwaitQuiet(ctx, h.quietSpan()); err != nil {
		return err
	}
	if misses, err := historyOn(server).Metric(ctx, "varve_offload_cache_misses_total"); err != nil || misses > 0 {
		return cmp.Or(err, errors.New("the server read from the store before the seek"))
	}

	before := proxy.Requests()
	if err := seek.move(reader); err != nil {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, message.Patience)
	defer cancel()
	first, err := reader.Next(waiting)
	if err != nil {
		return err
	}
	toFirst := proxy.Requests() - before
	if toFirst == 0 {
		return errors.New("a message arrived with no request to the store")
	}
	if number := int64(binary.BigEndian.Uint64(first.Payload())); number < seek.earliest || number > seek.latest {
		return fmt.Errorf("it landed on message %d", number)
	}
	if err := proxy.AwaitQuiet(ctx, h.quietSpan()); err != nil {
		return err
	}
	into[seek.toFirst] = max(into[seek.toFirst], float64(toFirst))
	into[seek.toQuiet] = max(into[seek.toQuiet], float64(proxy.Requests()-before))
	return nil
}
