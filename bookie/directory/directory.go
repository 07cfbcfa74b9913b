// Package directory is how bookies make themselves known through etcd, and how brokers
// find and dial them. It exports only what wiring needs, and is not a public API.
package directory

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"google.golang.org/grpc/credentials"

	"github.com/varve-io/varve/bookie/stream"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

// Directory is a ledger.Cluster that follows etcd. Without etcd it goes on with what it knew.
type Directory struct {
	transport credentials.TransportCredentials
	stop      context.CancelFunc
	workers   sync.WaitGroup

	mu      sync.Mutex
	cookies map[string]metastore.Stored[metapb.Cookie]
	live    map[string]metastore.Stored[metapb.Bookie]
	members []ledger.Member
	clients map[ledger.BookieID]dialled
	closed  bool
}

type dialled struct {
	address string
	client  *stream.Client
}

var _ ledger.Cluster = (*Directory)(nil)

// Open returns once the bookies have been listed, or ctx ends.
func Open(ctx context.Context, kv metastore.KV, transport credentials.TransportCredentials, logger *slog.Logger) (*Directory, error) {
	following, stop := context.WithCancel(context.WithoutCancel(ctx))
	d := &Directory{transport: transport, stop: stop, clients: map[ledger.BookieID]dialled{}}
	listed := make(chan struct{})
	onListed := sync.OnceFunc(func() { close(listed) })
	update := func(change func()) {
		d.mu.Lock()
		defer d.mu.Unlock()
		change()
		if d.members = d.listMembers(); d.cookies != nil && d.live != nil {
			onListed()
		}
	}
	l := loop.NewSerial(following)
	metastore.Follow(following, l, kv, metastore.Cookies, logger, func(l metastore.Listing[metapb.Cookie]) { update(func() { d.cookies = l.Records }) })
	metastore.Follow(following, l, kv, metastore.Bookies, logger, func(l metastore.Listing[metapb.Bookie]) { update(func() { d.onLive(l.Records) }) })
	select {
	case <-listed:
		return d, nil
	case <-ctx.Done():
		_ = d.Close() // It never fails.
		return nil, context.Cause(ctx)
	}
}

func (d *Directory) onLive(live map[string]metastore.Stored[metapb.Bookie]) {
	for id, known := range d.clients {
		if live[id].Revision > d.live[id].Revision && !d.closed {
			known.client.Reconnect()
		}
	}
	d.live = live
}

func (d *Directory) listMembers() (members []ledger.Member) {
	for _, id := range slices.Sorted(maps.Keys(d.cookies)) {
		// One with no address stopped before it ever served.
		if cookie := d.cookies[id].Record; cookie.GetAddress() != "" {
			live, isLive := d.live[id]
			members = append(members, ledger.Member{
				ID: id, Address: cookie.GetAddress(), Rack: cmp.Or(cookie.GetAssignedRack(), cookie.GetRack()), Group: cookie.GetGroup(),
				Live: isLive, Leaving: cookie.GetStanding() != metapb.Standing_STANDING_UNSPECIFIED, Retired: cookie.GetStanding() == metapb.Standing_STANDING_RETIRED,
				GivenUp: cookie.GetGivenUp(),
				Condition: ledger.Condition{
					FreeBytes: live.Record.GetFreeBytes(), ReadOnly: live.Record.GetReadOnly(), DamagedEntries: live.Record.GetDamagedEntries(),
					LimboBelow: entry.LedgerID(live.Record.GetLimboBelow()),
				},
			})
		}
	}
	for i, m := range members {
		members[i].Superseded = !m.Live && slices.ContainsFunc(members, func(other ledger.Member) bool { return other.Live && other.Address == m.Address })
	}
	return members
}

// Members implements ledger.Cluster.
func (d *Directory) Members() []ledger.Member {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.members
}

// Bookie implements ledger.Cluster. It dials a bookie that is not live too: that may
// only have lost etcd.
func (d *Directory) Bookie(id ledger.BookieID) ledger.Bookie {
	d.mu.Lock()
	defer d.mu.Unlock()
	address, known := d.cookies[id].Record.GetAddress(), d.clients[id]
	if address == "" || d.closed {
		return ledger.Unknown(id)
	}
	if known.address != address {
		client, err := stream.Dial(stream.ClientConfig{ID: id, Addr: address, Credentials: d.transport})
		if err != nil {
			return ledger.Unreachable{Err: err}
		}
		d.hangUp(known)
		d.clients[id] = dialled{address, client}
	}
	return d.clients[id].client
}

// Drop implements ledger.Cluster.
func (d *Directory) Drop(id ledger.BookieID, cause error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if client := d.clients[id].client; client != nil {
		client.Drop(cause)
	}
}

func (d *Directory) hangUp(old dialled) {
	if old.client != nil {
		d.workers.Go(func() { _ = old.client.Close() }) // Its callers hear of it through their calls.
	}
}

// Close fails the calls that are pending.
func (d *Directory) Close() error {
	d.stop()
	d.mu.Lock()
	d.closed = true
	for _, known := range d.clients {
		d.hangUp(known)
	}
	d.mu.Unlock()
	d.workers.Wait()
	return nil
}
