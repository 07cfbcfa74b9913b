package metastore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"time"
)

// Lease ties keys to a process that keeps renewing it.
type Lease int64

func (l Lease) String() string { return fmt.Sprintf("%016x", int64(l)) }

// ParseLease is the inverse of String.
func ParseLease(text string) (Lease, error) {
	id, err := strconv.ParseInt(text, 16, 64)
	return Lease(id), err
}

// renewalsPerTTL lets several renewals in a row be lost, or go to a dead member of etcd.
const renewalsPerTTL = 10

// Presence keeps one record in etcd for as long as this process runs and can reach it.
type Presence struct {
	KV     KV
	TTL    time.Duration
	Logger *slog.Logger
	// Record is asked before each renewal, and stored when it has changed.
	Record func(Lease) Write
	// Refresh, if not nil, has Record asked at once.
	Refresh <-chan struct{}
	// Joined is called once a lease's record is first stored.
	Joined func(Lease)
	// Lost is called when etcd says that the lease has ended. early is true if it cannot
	// have expired, and so was revoked. A new lease follows.
	Lost func(early bool)
}

// Run returns when ctx ends, having withdrawn the record if etcd can be reached.
func (p Presence) Run(ctx context.Context) {
	var t tenure
	for failing := false; ctx.Err() == nil; {
		err := p.step(ctx, &t)
		if errors.Is(err, ErrLeaseGone) {
			p.Lost(time.Since(t.renewed) < p.TTL)
			t = tenure{}
			continue
		}
		if err != nil && !failing && ctx.Err() == nil {
			p.Logger.Warn("cannot reach etcd", "error", err)
		} else if err == nil && failing {
			p.Logger.Info("etcd is back")
		}
		failing = err != nil
		select {
		case <-ctx.Done():
		case <-p.Refresh:
		case <-time.After(p.TTL / renewalsPerTTL):
		}
	}
	if t.lease != 0 {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), p.TTL/2)
		defer cancel()
		_ = p.KV.Revoke(ctx, t.lease) // Failing that, it expires.
	}
}

type tenure struct {
	lease Lease
	// renewed is when the last successful renewal was sent, which is no later than etcd counts from.
	renewed time.Time
	stored  []byte
}

func (p Presence) step(ctx context.Context, t *tenure) (err error) {
	ctx, cancel := context.WithTimeout(ctx, p.TTL)
	defer cancel()
	sent := time.Now()
	if t.lease == 0 {
		t.lease, err = p.KV.Grant(ctx, p.TTL)
	} else {
		err = p.renew(ctx, t.lease)
	}
	if err != nil {
		return err
	}
	t.renewed = sent
	record := p.Record(t.lease).Under(t.lease)
	if bytes.Equal(record.Value, t.stored) {
		return nil
	}
	// No renewal is sent meanwhile, so it must not wait for long.
	ctx, cancel = context.WithTimeout(ctx, p.TTL/3)
	defer cancel()
	if _, err := p.KV.Txn(ctx, Txn{Writes: []Write{record}}); err != nil {
		return err
	}
	if t.stored == nil {
		p.Joined(t.lease)
	}
	t.stored = record.Value
	return nil
}

// renew sends another renewal whenever one is due, answered or not. The client goes on
// sending some to a member of etcd that has frozen, and waiting those out would lose the lease.
func (p Presence) renew(ctx context.Context, lease Lease) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	first := make(chan error, 1)
	for {
		go func() {
			select {
			case first <- p.KV.Renew(ctx, lease):
			default:
			}
		}()
		select {
		case err := <-first:
			return err
		case <-time.After(p.TTL / renewalsPerTTL):
		}
	}
}
