package directory

import (
	"context"
	"fmt"
	"log/slog"
	"math/bits"
	"time"

	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

// leaseTTL only steers placement. Writers find a dead bookie by their own calls.
const leaseTTL = 10 * time.Second

// Announcement is a bookie that has joined the cluster, and is serving.
type Announcement struct {
	KV            metastore.KV
	ID            ledger.BookieID
	Address, Rack string
	Condition     func() ledger.Condition
	Logger        *slog.Logger
	// Formats is zero for those that this binary knows.
	Formats metastore.Formats
}

// RecordPlace stores the bookie's address and rack, which may differ from its last.
func (a Announcement) RecordPlace(ctx context.Context) error {
	return a.Formats.RegisterBookie(ctx, a.KV, a.ID, func(cookie *metapb.Cookie, exists bool) error {
		if !exists {
			return fmt.Errorf("the cookie of bookie %s: %w", a.ID, metastore.ErrNotFound)
		}
		cookie.Address, cookie.Rack = a.Address, a.Rack
		return nil
	})
}

// StayLive offers the bookie for new ledgers until ctx ends. It calls joined each time it is listed anew.
func (a Announcement) StayLive(ctx context.Context, joined func()) {
	l := loop.NewSerial(context.WithoutCancel(ctx))
	presence := &metastore.Presence{
		Loop: l, KV: a.KV, TTL: leaseTTL, Logger: a.Logger, Formats: a.Formats,
		Record: func(metastore.Lease) metastore.Write {
			now := a.Condition()
			return metastore.Put(metastore.Bookies.Of(a.ID), &metapb.Bookie{
				FreeBytes: roughly(now.FreeBytes), ReadOnly: now.ReadOnly, DamagedEntries: now.DamagedEntries, LimboBelow: int64(now.LimboBelow),
				NewestFormatVersion: a.Formats.OrBuiltIn().Newest,
			})
		},
		Joined:  func(int64) { joined() },
		Renewed: func(time.Time) {},
		Lost:    func(bool) { a.Logger.Warn("this bookie was taken for dead, and is joining again") },
	}
	l.Post(presence.Start)
	<-ctx.Done()
	withdrawn := make(chan struct{})
	l.Post(func() { presence.Stop(func() { close(withdrawn) }) })
	<-withdrawn
}

// roughly rounds down by at most 2%, so that the record seldom changes.
func roughly(bytes int64) int64 {
	dropped := max(bits.Len64(uint64(bytes))-7, 0)
	return bytes >> dropped << dropped
}
