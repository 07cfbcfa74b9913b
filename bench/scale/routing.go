package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/bench/internal/stats"
)

const (
	routedQueues, routedBytes = 100, 1 << 10
	// routedWindow bounds what has been sent and not consumed, so that no side builds a backlog in place of delivering.
	routedWindow = 1 << 15

	routedBySDK, routedByStock, routedByRabbit = "Varve (SDK)", "Varve (stock)", "RabbitMQ"
	perSecond, cpuPerMillion, opensPerBatch    = " rate", " CPU", " opens"
)

func routedKey(n int64) string     { return fmt.Sprintf("order.%d.paid", n%routedQueues) }
func routedPattern(i int) string   { return fmt.Sprintf("order.%d.*", i) }
func routedQueueName(i int) string { return fmt.Sprint("q", i) }

// exchange is a topic or an exchange with a consumer on each queue.
type exchange struct {
	send  func(key string, payload []byte) error
	flush func() error
	close func()
	// counts gives how many batches have been stored and decoded, if the server says.
	counts func() (stored, opened float64, err error)
}

// routed checks that each queue gets just its own messages, once and in order.
type routed struct {
	received atomic.Int64
	next     [routedQueues]int64
	fail     context.CancelCauseFunc
}

// record is called by one goroutine for each queue.
func (r *routed) record(queue int, payload []byte) {
	want := r.next[queue]*routedQueues + int64(queue)
	if len(payload) != routedBytes || int64(binary.BigEndian.Uint64(payload)) != want {
		r.fail(fmt.Errorf("queue %d got %d bytes that begin %x, in place of message %d", queue, len(payload), payload[:min(len(payload), 8)], want))
	}
	r.next[queue]++
	r.received.Add(1)
}

func (r *routed) await(ctx context.Context, count int64) error {
	const patience = time.Minute
	for began := time.Now(); r.received.Load() < count; {
		if time.Since(began) > patience {
			return fmt.Errorf("only %d of %d messages have arrived", r.received.Load(), count)
		} else if err := harness.Sleep(ctx, 500*time.Microsecond); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

type openExchange func(ctx context.Context, r *routed) (exchange, error)

// route warms up for a turn, and then times one.
func (t *trial) route(ctx context.Context, name string, server node, open openExchange, f figures) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	r := &routed{fail: fail}
	x, err := open(ctx, r)
	if err != nil {
		return err
	}
	defer x.close()
	sent := int64(0)
	turn := func() error {
		for began := time.Now(); sent%256 != 0 || time.Since(began) < t.turn; sent++ {
			payload := make([]byte, routedBytes)
			binary.BigEndian.PutUint64(payload, uint64(sent))
			if sent%256 == 0 {
				if err := r.await(ctx, sent-routedWindow); err != nil {
					return err
				}
			}
			if err := x.send(routedKey(sent), payload); err != nil {
				return err
			}
		}
		return inTurn(x.flush, func() error { return r.await(ctx, sent) })
	}
	if err := turn(); err != nil {
		return err
	}
	before := sent
	c, err := t.timed(ctx, name, []node{server}, turn)
	if err != nil {
		return err
	}
	f.add(name+perSecond, float64(sent-before)/c.seconds)
	f.add(name+cpuPerMillion, c.cpu[0]/float64(sent-before)*1e6)
	if x.counts != nil {
		stored, opened, err := x.counts()
		f.add(name+opensPerBatch, opened/stored)
		return err
	}
	return nil
}

func runRouting(ctx context.Context, t *trial) (report, error) {
	f, sides := figures{}, []string{routedBySDK, routedByStock}
	rabbit, err := t.installRabbitMQ(ctx)
	if err == nil {
		sides = append(sides, routedByRabbit)
	} else {
		harness.Progress("  RabbitMQ cannot be had: %v", err)
	}
	for round := range t.rounds {
		for _, side := range harness.Rotated(sides, round) {
			data := fmt.Sprint("data-", round, side[len(side)-3:len(side)-1])
			if side == routedByRabbit {
				err = t.routeByRabbitMQ(ctx, rabbit, filepath.Join(t.scratch, data), f)
			} else {
				err = t.withStandalone(ctx, data, nil, func(ctx context.Context, s standalone) error {
					return t.route(ctx, side, s.node, map[string]openExchange{routedBySDK: s.exchangeOfSDK, routedByStock: s.exchangeOfStock}[side], f)
				})
			}
			if err := errors.Join(err, t.discard(data)); err != nil {
				return report{}, fmt.Errorf("%s: %w", side, err)
			}
		}
	}
	return reportRouting(t.sizes, f), nil
}

func reportRouting(s sizes, f figures) (r report) {
	const leastTimes, mostOpens = 5, 1.01
	table := markdown.Table{
		Title:  fmt.Sprintf("Routing 1 KiB messages to %d queues, each with a pattern that matches one in %[1]d", routedQueues),
		Header: []string{"server (client)", "msg/s delivered", "server CPU s per million", "decodings of each batch"},
	}
	for _, side := range []string{routedBySDK, routedByStock, routedByRabbit} {
		table.Add(f.row(side, side+perSecond, side+cpuPerMillion, side+opensPerBatch)...)
		if side == routedByRabbit {
			continue
		}
		times, opens := math.NaN(), stats.Median(f[side+opensPerBatch])
		if theirs := f[routedByRabbit+perSecond]; len(theirs) > 0 {
			times = stats.Median(f[side+perSecond]) / stats.Median(theirs)
		}
		r.verdicts = append(r.verdicts,
			verdict{"routing, " + side + " to RabbitMQ", fmt.Sprintf("at least %dx", leastTimes), times, "x", times >= leastTimes, s.turn >= full.turn},
			verdict{"routing, " + side + ": decodings of each batch", "once", opens, "", opens <= mostOpens, true})
	}
	r.tables = []markdown.Table{table}
	return r
}
