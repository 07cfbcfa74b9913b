package ledger

import (
	"fmt"
	"maps"
	"slices"

	"github.com/varve-io/varve/internal/entry"
)

// Cluster is the bookies that a client can use. It is safe for concurrent use, and does not block.
type Cluster interface {
	// Members is every bookie that has joined. The caller must not change it.
	Members() []Member
	// Bookie never returns nil: an unknown bookie fails its calls.
	Bookie(id BookieID) Bookie
	// Drop fails the calls that are waiting for a bookie, so that their memory comes free.
	Drop(id BookieID, cause error)
}

// Member is what placement knows of a bookie.
type Member struct {
	ID            BookieID
	Address, Rack string
	// Group is empty unless an operator has set it apart.
	Group string
	// Live is only a hint, and may be out of date either way.
	Live bool
	// Leaving means that it is being decommissioned, or has been, in which case it is Retired too.
	Leaving, Retired bool
	// GivenUp means that an operator has ended the wait for it, and that it has not answered since.
	GivenUp bool
	// Superseded means that it is not live, and that a bookie which is has its address, as after a change of disk.
	Superseded bool
	Condition
}

// Condition is what a bookie says of itself.
type Condition struct {
	FreeBytes      int64
	ReadOnly       bool
	DamagedEntries int64
	LimboBelow     entry.LedgerID
}

// Gone means that nobody is to wait for it.
func (m Member) Gone() bool { return m.Superseded || (m.GivenUp || m.Retired) && !m.Live }

// Takes reports whether it can be given a new place in a ledger.
func (m Member) Takes(purpose Purpose) bool {
	return m.Live && !m.Leaving && (!m.ReadOnly || purpose != ForMessages)
}

// FixedCluster is a Cluster whose members never change. They are placed in the order of their ids.
type FixedCluster map[BookieID]Bookie

// Members implements Cluster.
func (c FixedCluster) Members() (members []Member) {
	for _, id := range slices.Sorted(maps.Keys(c)) {
		member := Member{ID: id, Live: true}
		if local, ok := c[id].(interface{ Condition() Condition }); ok {
			member.Condition = local.Condition()
		}
		members = append(members, member)
	}
	return members
}

// Bookie implements Cluster.
func (c FixedCluster) Bookie(id BookieID) Bookie {
	if bookie, known := c[id]; known {
		return bookie
	}
	return Unknown(id)
}

// Drop implements Cluster, for the bookies that can.
func (c FixedCluster) Drop(id BookieID, cause error) {
	if remote, ok := c[id].(interface{ Drop(error) }); ok {
		remote.Drop(cause)
	}
}

// Unknown stands in for a bookie that is not in the cluster.
func Unknown(id BookieID) Bookie {
	return Unreachable{Err: fmt.Errorf("bookie %s is not in the cluster", id)}
}

// Unreachable is a Bookie that fails every call with Err.
type Unreachable struct{ Err error }

// Add implements Bookie.
func (u Unreachable) Add(_ []Entry, _ Purpose, done func(error)) { done(u.Err) }

// Probe implements Bookie.
func (u Unreachable) Probe(_ entry.LedgerID, done func(error)) { done(u.Err) }

// Fence implements Bookie.
func (u Unreachable) Fence(_ entry.LedgerID, done func(int64, error)) { done(None, u.Err) }

// Read implements Bookie.
func (u Unreachable) Read(_ ReadRequest, done func([]Entry, error)) { done(nil, u.Err) }
