package ledger

import (
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/varve-io/varve/internal/entry"
)

// Cluster is the bookies that a client can use. It is safe for concurrent use, and does not block.
type Cluster interface {
	// Pick returns up to n distinct bookies to write to, none of them in avoid.
	Pick(n int, avoid []BookieID) []BookieID
	// Bookie never returns nil: an unknown bookie fails its calls.
	Bookie(id BookieID) Bookie
}

// FixedCluster is a Cluster whose members never change. It picks them in rotation.
type FixedCluster struct {
	bookies map[BookieID]Bookie
	ids     []BookieID
	turn    atomic.Uint32
}

// NewFixedCluster returns a cluster of the given bookies.
func NewFixedCluster(bookies map[BookieID]Bookie) *FixedCluster {
	return &FixedCluster{bookies: bookies, ids: slices.Sorted(maps.Keys(bookies))}
}

// Pick implements Cluster.
func (c *FixedCluster) Pick(n int, avoid []BookieID) []BookieID {
	var picked []BookieID
	start := int(c.turn.Add(1) - 1)
	for i := range c.ids {
		if id := c.ids[(start+i)%len(c.ids)]; len(picked) < n && !slices.Contains(avoid, id) {
			picked = append(picked, id)
		}
	}
	return picked
}

// Bookie implements Cluster.
func (c *FixedCluster) Bookie(id BookieID) Bookie {
	if bookie, known := c.bookies[id]; known {
		return bookie
	}
	return Unreachable{Err: fmt.Errorf("bookie %s is not in the cluster", id)}
}

// Unreachable is a Bookie that fails every call with Err.
type Unreachable struct{ Err error }

// Add implements Bookie.
func (u Unreachable) Add(_ []Entry, _ bool, done func(error)) { done(u.Err) }

// Fence implements Bookie.
func (u Unreachable) Fence(_ entry.LedgerID, done func(int64, error)) { done(None, u.Err) }

// Read implements Bookie.
func (u Unreachable) Read(_ ReadRequest, done func([]Entry, error)) { done(nil, u.Err) }
