package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/message"
	"github.com/varve-io/varve/bench/internal/store"
	"github.com/varve-io/varve/bench/internal/system"
)

const storeDelay = 30 * time.Millisecond

// profiledTransfers names the timed parts, in their order.
var profiledTransfers = []string{"offload-upload", "offload-replay"}

// transfers are the ways in which one history's bytes go to the store and come back.
type transfers struct {
	history
	into sample
}

func (m measurement) measureTransfers(ctx context.Context, into sample) error {
	return m.withHistory(ctx, m.backlogBytes(), 1, func(ctx context.Context, h history) error {
		t := transfers{h, into}
		type phases = []func(context.Context) error
		for _, compared := range []phases{
			{t.upload, t.put, t.putUnsigned},
			{t.release, t.warmPlainObject},
			{t.replayLean, t.get, t.replayStock},
			{t.replayProxied, t.replayDelayed, t.getDelayed},
		} {
			for _, phase := range harness.Rotated(compared, m.round) {
				if err := phase(ctx); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// rate records MiB of the ledger a second.
func (t transfers) rate(of metric, move func() error) error {
	seconds, err := secondsOf(move)
	if err != nil {
		return fmt.Errorf("measuring %s: %w", of, err)
	}
	t.into[of] = float64(t.bytes) / mebibyte / seconds
	return nil
}

// profiledRate is rate, as a part that -profile covers.
func (t transfers) profiledRate(ctx context.Context, server *system.Server, of metric, move func() error) error {
	return t.timed(ctx, server, sample{}, func() (int64, error) { return t.messages, t.rate(of, move) })
}

func (t transfers) upload(ctx context.Context) error {
	return t.onLoaded(ctx, t.minio, func(ctx context.Context, server *system.Server) error {
		topic := historyOn(server)
		if err := t.profiledRate(ctx, server, uploadRate, func() error { return topic.Offload(ctx) }); err != nil {
			return err
		}
		uploaded, err := topic.Metric(ctx, "varve_offload_uploaded_bytes_total")
		if err == nil && uploaded < float64(t.bytes) {
			err = fmt.Errorf("the offload succeeded after %.0f of %d bytes", uploaded, t.bytes)
		}
		return err
	})
}

func (t transfers) put(ctx context.Context) error {
	object := t.plain("plain")
	return t.fromFile(object, putRate, func() error { return object.Put(ctx, t.minio) })
}

func (t transfers) putUnsigned(ctx context.Context) error {
	object := t.plain("unsigned")
	return t.fromFile(object, unsignedPutRate, func() error { return object.PutUnsigned(ctx, t.minio) })
}

// fromFile writes a new one, since reading leaves it in the page cache.
func (t transfers) fromFile(object store.Plain, of metric, put func() error) error {
	if err := object.WriteFile(); err != nil {
		return err
	}
	harness.Settle()
	return errors.Join(t.rate(of, put), object.RemoveFile())
}

func (t transfers) release(ctx context.Context) error {
	return t.onLoaded(ctx, t.minio, func(ctx context.Context, server *system.Server) (err error) {
		if t.into[releaseSeconds], err = secondsOf(func() error { return historyOn(server).Release(ctx) }); err != nil {
			return err
		}
		return t.awaitCollected(ctx, server)
	})
}

// warmPlainObject reads it once, as the release does Varve's.
func (t transfers) warmPlainObject(ctx context.Context) error {
	return t.plain("plain").Get(ctx, t.minio)
}

func (t transfers) get(ctx context.Context) error { return t.getFrom(ctx, t.minio, getRate) }

func (t transfers) getDelayed(ctx context.Context) error {
	return t.throughProxy(storeDelay, func(proxy *store.Proxy) error { return t.getFrom(ctx, proxy.Endpoint, delayedGetRate) })
}

func (t transfers) getFrom(ctx context.Context, endpoint store.Endpoint, of metric) error {
	harness.Settle()
	return t.rate(of, func() error { return t.plain("plain").Get(ctx, endpoint) })
}

func (t transfers) replayLean(ctx context.Context) error {
	return t.onCold(ctx, t.minio, func(ctx context.Context, server *system.Server) error {
		return t.profiledRate(ctx, server, replayRate, func() error { return t.replay(ctx, server) })
	})
}

func (t transfers) replayStock(ctx context.Context) error {
	return t.onCold(ctx, t.minio, func(ctx context.Context, server *system.Server) error {
		arrivals, stop := message.NewArrivals(t.workload.payloadBytes, nil), func() {}
		defer func() { stop() }()
		return t.rate(stockReplayRate, func() error {
			stopConsumer, err := server.OnTopic(historyTopic, t.Pulsar).Subscribe(ctx, arrivals)
			if err != nil {
				return err
			}
			stop = stopConsumer
			return arrivals.Wait(ctx, t.messages)
		})
	})
}

func (t transfers) replayProxied(ctx context.Context) error {
	_, err := t.replayWithDelay(ctx, 0, proxiedReplayRate)
	return err
}

func (t transfers) replayDelayed(ctx context.Context) error {
	requests, err := t.replayWithDelay(ctx, storeDelay, delayedReplayRate)
	t.into[replayRequests] = float64(requests)
	return err
}

func (t transfers) replayWithDelay(ctx context.Context, delay time.Duration, of metric) (requests int64, err error) {
	err = t.throughProxy(delay, func(proxy *store.Proxy) error {
		return t.onCold(ctx, proxy.Endpoint, func(ctx context.Context, server *system.Server) error {
			before := proxy.Requests()
			err := t.rate(of, func() error { return t.replay(ctx, server) })
			requests = proxy.Requests() - before
			return err
		})
	})
	return requests, err
}

func (t transfers) onCold(ctx context.Context, endpoint store.Endpoint, read func(context.Context, *system.Server) error) error {
	return t.onLoaded(ctx, endpoint, func(ctx context.Context, server *system.Server) error {
		return t.fromStore(ctx, server, func() error { return read(ctx, server) })
	})
}
