package metastore

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/varve-io/varve/internal/loop"
)

// Lease ties keys to a process that keeps renewing it.
type Lease int64

// renewalsPerTTL lets several renewals in a row be lost, or go to a dead member of etcd.
const renewalsPerTTL = 10

// Presence keeps one record in etcd for as long as this process runs and can reach it.
// Its methods and callbacks run on Loop.
type Presence struct {
	Loop   loop.Loop
	KV     KV
	TTL    time.Duration
	Logger *slog.Logger
	// Formats is what the node knows, and what its record must state. With a cluster's version beyond that, the record is not stored.
	Formats Formats
	// Record is asked after each renewal, and stored when it has changed.
	Record func(Lease) Write
	// Joined is told the revision at which a lease's record is first known to be stored.
	Joined func(revision int64)
	// Renewed says that the record lasts for TTL from sent, unless its lease is revoked.
	Renewed func(sent time.Time)
	// Lost is called when etcd says that the lease has ended. early is true if it cannot
	// have expired, and so was revoked. A new lease follows.
	Lost func(early bool)

	tenure  *tenure // Nil once stopped.
	failing bool
}

// tenure is the life of one lease. Answers that come after it are ignored.
type tenure struct {
	lease Lease
	// renewed is when the last successful renewal was sent, which is no later than etcd counts from.
	renewed time.Time
	stored  []byte
	asking  bool // For the lease, or to store the record.
	refused bool // For its format version, which has been logged.
}

// Start goes on until Stop.
func (p *Presence) Start() {
	p.tenure = &tenure{}
	p.tick()
}

// tick sends a renewal whether or not the last was answered. The client goes on sending
// some to a member of etcd that has frozen, and waiting those out would lose the lease.
func (p *Presence) tick() {
	t := p.tenure
	if t == nil {
		return
	}
	p.Loop.After(p.TTL/renewalsPerTTL, p.tick)
	if t.lease == 0 {
		p.grant(t)
		return
	}
	lease, sent := t.lease, p.Loop.Now()
	ask(p, t, func(ctx context.Context) (Lease, error) { return lease, p.KV.Renew(ctx, lease) }, func(_ Lease, err error) {
		if err == nil {
			p.onRenewed(t, sent)
		}
	})
}

func (p *Presence) grant(t *tenure) {
	if t.asking {
		return
	}
	t.asking = true
	sent := p.Loop.Now()
	ask(p, t, func(ctx context.Context) (Lease, error) { return p.KV.Grant(ctx, p.TTL) }, func(lease Lease, err error) {
		if t.asking = false; err == nil {
			t.lease = lease
			p.onRenewed(t, sent)
		}
	})
}

func (p *Presence) onRenewed(t *tenure, sent time.Time) {
	if sent.After(t.renewed) {
		t.renewed = sent
	}
	if t.stored != nil {
		p.Renewed(t.renewed)
	}
	record := p.Record(t.lease)
	if t.asking || bytes.Equal(record.Value, t.stored) {
		return
	}
	t.asking, record.Lease = true, t.lease
	store, isNew := Txn{Writes: []Write{record}, Reads: []string{record.Key}}, t.stored == nil
	ask(p, t, func(ctx context.Context) (TxnResult, error) {
		if isNew {
			return p.Formats.Register(ctx, p.KV, store)
		}
		// Finalize sees the record for as long as its lease lasts.
		return p.KV.Txn(ctx, store)
	}, func(result TxnResult, err error) {
		if errors.Is(err, ErrUnknownFormat) && !t.refused {
			t.refused = true
			p.Logger.Error("cannot join the cluster", "error", err)
		}
		if t.asking = false; err != nil {
			return
		}
		if t.stored == nil {
			p.Joined(result.Values[0].Revision)
		}
		t.stored = record.Value
		p.Renewed(t.renewed)
	})
}

// ask calls then unless the tenure has ended, by this answer or another.
func ask[T any](p *Presence, t *tenure, request func(context.Context) (T, error), then func(T, error)) {
	loop.Call(p.Loop, request, func(result T, err error) {
		if t != p.tenure {
			return
		}
		if errors.Is(err, ErrLeaseGone) {
			p.tenure = &tenure{}
			p.Lost(p.Loop.Now().Sub(t.renewed) < p.TTL)
			p.grant(p.tenure)
			return
		}
		// One lost request among several that were answered is no outage.
		if failing := err != nil && p.Loop.Now().Sub(t.renewed) > p.TTL/2; failing && !p.failing {
			p.failing = true
			p.Logger.Warn("cannot reach etcd", "error", err)
		} else if err == nil && p.failing {
			p.failing = false
			p.Logger.Info("etcd is back")
		}
		then(result, err)
	})
}

// Stop withdraws the record if etcd can be reached. Failing that, it expires.
func (p *Presence) Stop(done func()) {
	lease := p.tenure.lease
	if p.tenure = nil; lease == 0 {
		done()
		return
	}
	p.Loop.Go(func(ctx context.Context) { _ = p.KV.Revoke(ctx, lease) }, done)
}
