package bookie_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/varve-io/varve/bookie"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/storetest"
	"github.com/varve-io/varve/metastore"
)

// collecting is a bookie that follows a real etcd. It starts with ledgers 1 to 3, of 100 ids reserved.
type collecting struct {
	caller
	config bookie.Config
	bookie *bookie.Bookie
	log    *testkit.Log
	spy    *spy
}

// spy counts the collector's requests, and lets a test step in.
type spy struct {
	metastore.LedgerRecords
	checks, listings atomic.Int64
	listing          atomic.Pointer[func(ctx context.Context, visit func(entry.LedgerID)) error]
	beforeProof      atomic.Pointer[func() error]
	missed           func()
}

func (s *spy) WatchDeletedLedgers(ctx context.Context, deleted func(entry.LedgerID), missed func()) {
	s.missed = missed
	s.LedgerRecords.WatchDeletedLedgers(ctx, deleted, missed)
}

func (s *spy) EachLedger(ctx context.Context, visit func(entry.LedgerID)) error {
	defer s.listings.Add(1)
	if instead := s.listing.Swap(nil); instead != nil {
		return (*instead)(ctx, visit)
	}
	return s.LedgerRecords.EachLedger(ctx, visit)
}

func (s *spy) CheckLedgers(ctx context.Context, bookie string, ids []entry.LedgerID) (metastore.LedgerCheck, error) {
	if len(ids) == 0 {
		s.checks.Add(1)
	} else if before := s.beforeProof.Load(); before != nil {
		if err := (*before)(); err != nil {
			return metastore.LedgerCheck{Absent: ids, ClusterID: testkit.ClusterID, NextID: 101}, err
		}
	}
	return s.LedgerRecords.CheckLedgers(ctx, bookie, ids)
}

func startCollecting(t *testing.T, etcd *storetest.Etcd) *collecting {
	c := &collecting{caller: caller{T: t}, config: newConfig(t, etcd), log: testkit.NewLog(t)}
	c.config.Logger, c.config.ReclaimEvery = c.log.Logger(), 10*time.Millisecond
	c.write(clusterIs(testkit.ClusterID), counterAt(101))
	c.start()
	t.Cleanup(func() { testkit.Must(t, c.bookie.Close()) })
	for id := range entry.LedgerID(3) {
		c.create(id + 1)
	}
	testkit.Eventually(t, "the first sweep", func() bool { return c.spy.listings.Load() > 0 })
	return c
}

func (c *collecting) start() {
	c.spy = &spy{LedgerRecords: c.config.KV.(metastore.LedgerRecords)}
	c.config.Ledgers, c.config.Metrics = c.spy, prometheus.NewRegistry()
	c.bookie = open(c.T, c.config)
	c.Bookie = c.bookie
}

// restart does something while the bookie is stopped, and has the index rebuilt.
func (c *collecting) restart(meanwhile ...metastore.Write) {
	testkit.Must(c, errors.Join(c.bookie.Close(), os.RemoveAll(filepath.Join(c.config.Dir, "index"))))
	c.write(meanwhile...)
	c.start()
}

func clusterIs(id string) metastore.Write {
	return metastore.Put[metapb.Cluster]("cluster", &metapb.Cluster{Id: id})
}

func counterAt(next int64) metastore.Write {
	return metastore.Put[metapb.LedgerIds]("ledger-ids", &metapb.LedgerIds{Next: next})
}

func gone(id entry.LedgerID) metastore.Write { return metastore.Delete(metastore.LedgerKey(id)) }

func (c *collecting) write(writes ...metastore.Write) {
	_, err := c.config.KV.Txn(c.Context(), metastore.Txn{Writes: writes})
	testkit.Must(c, err)
}

func (c *collecting) create(id entry.LedgerID) {
	c.write(metastore.Put(metastore.LedgerKey(id), &metapb.Ledger{}))
	testkit.Must(c, c.add(entriesOf(id, 0, 3), false))
}

// awaitRounds returns once several whole rounds have passed.
func (c *collecting) awaitRounds() {
	until := c.spy.checks.Load() + 6
	testkit.Eventually(c, "more rounds have passed", func() bool { return c.spy.checks.Load() >= until })
}

func (c *collecting) awaitDeleted(id entry.LedgerID) {
	testkit.Eventually(c, "the ledger is deleted", func() bool {
		_, err := c.read(from(id, 0))
		return errors.Is(err, ledger.ErrDeleted)
	})
	c.wantDeleted(id)
}

func (c *collecting) wantKept(reason string, id entry.LedgerID) {
	c.Helper()
	before := metric(c.T, c.config, "collection_refusals_total", reason)
	testkit.Eventually(c, "rounds are refused", func() bool { return metric(c.T, c.config, "collection_refusals_total", reason) > before+2 })
	c.log.Await(c.T, "reason="+reason)
	c.wantEntries(id, 3)
}

func TestCollection(t *testing.T) {
	etcd := storetest.StartEtcd(t)
	for name, check := range collection {
		t.Run(name, func(t *testing.T) { check(startCollecting(t, etcd)) })
	}
}

var collection = map[string]func(*collecting){
	"a deletion is noticed with no listing": func(c *collecting) {
		c.create(4)
		c.write(gone(2))
		c.awaitDeleted(2)
		c.awaitRounds()
		// Sweeps come once in hundreds of rounds.
		if listings, rounds := c.spy.listings.Load(), c.spy.checks.Load(); listings > 1+rounds/100 {
			c.Errorf("etcd was listed %d times in %d rounds", listings, rounds)
		}
		c.wantEntries(1, 3)
		c.wantEntries(4, 3)
	},

	"deletions while the bookie was down are found, more than a transaction holds": func(c *collecting) {
		testkit.Must(c, c.bookie.Close())
		c.write(counterAt(1000))
		c.config.Ledgers, c.config.Metrics = nil, nil
		c.bookie = open(c.T, c.config)
		for id := entry.LedgerID(4); id < 250; id++ {
			c.bookie.Add(entriesOf(id, 0, 1), ledger.ForMessages, func(error) {})
		}
		testkit.Must(c, caller{c.T, c.bookie}.add(entriesOf(250, 0, 1), false))
		c.restart()
		c.awaitDeleted(250)
		c.wantDeleted(4)
		c.wantEntries(3, 3)
	},

	"a paused writer gets no ack once the ledger's segment is gone": func(c *collecting) {
		for first := int64(3); first < 3000; first += 500 {
			testkit.Must(c, c.add(entriesOf(1, first, 500), false))
		}
		c.write(gone(1))
		testkit.Eventually(c, "the segment is gone", func() bool { return metric(c.T, c.config, "removed_segments_total") > 0 })
		c.restart()
		c.wantDeleted(1)
		c.wantEntries(2, 3)
	},

	"a ledger created during the listing is kept": func(c *collecting) {
		listed, created := make(chan struct{}), make(chan struct{})
		slow := func(ctx context.Context, visit func(entry.LedgerID)) error {
			err := c.spy.LedgerRecords.EachLedger(ctx, visit)
			close(listed)
			<-created
			return err
		}
		c.spy.listing.Store(&slow)
		c.spy.missed()
		testkit.Receive(c, "the listing", listed)
		c.write(counterAt(201))
		c.create(150)
		close(created)
		c.awaitRounds()
		c.wantEntries(150, 3)
		if refusals := metric(c.T, c.config, "collection_refusals_total", "rolled_back"); refusals > 0 {
			c.Error("a new block of ids was taken for a rollback")
		}
	},

	"a listing proves nothing": func(c *collecting) {
		empty := func(context.Context, func(entry.LedgerID)) error { return nil }
		c.spy.listing.Store(&empty)
		c.spy.missed()
		testkit.Eventually(c, "the listing", func() bool { return c.spy.listing.Load() == nil })
		c.awaitRounds()
		c.wantEntries(1, 3)
	},

	"an error means keep, until it passes": func(c *collecting) {
		fail := func() error { return testkit.ErrInjected }
		c.spy.beforeProof.Store(&fail)
		c.write(gone(1))
		c.wantKept("error", 1)
		c.spy.beforeProof.Store(nil)
		c.awaitDeleted(1)
	},

	"an empty etcd is not believed": func(c *collecting) {
		c.write(gone(1), gone(2), gone(3), metastore.Write{Key: "cluster"}, metastore.Write{Key: "ledger-ids"})
		c.wantKept("no_cluster", 1)
	},

	"nor one that turns foreign within a round": func(c *collecting) {
		swap := func() error {
			_, err := c.config.KV.Txn(context.Background(), metastore.Txn{Writes: []metastore.Write{clusterIs("ffffffffffffffffffffffffffffffff")}})
			return err
		}
		c.spy.beforeProof.Store(&swap)
		c.write(gone(1))
		c.wantKept("other_cluster", 1)
	},

	"what a rollback forgets is kept until an operator says so": func(c *collecting) {
		c.write(counterAt(201))
		c.create(101)
		c.write(gone(101))
		c.awaitDeleted(101)

		// Only the deleted ledger shows that the counter was further on.
		c.restart(counterAt(101), gone(3))
		if first, err := metastore.ReserveLedgerIDs(c.Context(), c.config.KV, 100, 1); err != nil || first < 1<<32 {
			c.Fatalf("the next id is %d: %v", first, err)
		}
		c.wantForgotten(3)
		c.restart()
		c.wantForgotten(3)
		c.write(gone(2))
		c.awaitDeleted(2)
		c.wantForgotten(3)

		_, err := metastore.Edit(c.Context(), c.config.KV, metastore.LedgerIDsKey, func(ids *metapb.LedgerIds, _ bool) ([]metastore.Condition, error) {
			ids.Released = ids.GetRestart()
			return nil, nil
		})
		testkit.Must(c, err)
		c.awaitDeleted(3)
	},

	"so is what one forgets that another bookie noticed first": func(c *collecting) {
		testkit.Must(c, c.spy.SkipLedgerIDs(c.Context(), 500))
		c.awaitRounds()
		c.restart(gone(3), metastore.RestartLedgerIDs(1<<60, time.Now()))
		c.wantForgotten(3)
	},

	"and one that stays within a block of ids": func(c *collecting) {
		c.awaitRounds()
		backup, err := metastore.Get(c.Context(), c.config.KV, metastore.Marks.Of("b"))
		testkit.Must(c, err)
		c.create(4)
		c.awaitRounds()
		c.write(gone(4), metastore.Put(metastore.Marks.Of("b"), backup.Record))
		c.wantForgotten(4)
	},

	"an id past the counter is kept": func(c *collecting) {
		testkit.Must(c, c.add(entriesOf(101, 0, 3), false))
		c.wantForgotten(101)
	},

	"a disk that has gone back denies nothing": func(c *collecting) {
		testkit.Must(c, c.bookie.Close())
		snapshot := copyOf(c.T, c.config).Dir
		c.start()
		testkit.Must(c, c.add(entriesOf(1, 3, 1), false))
		_, err := c.fence(2)
		testkit.Must(c, errors.Join(err, c.bookie.Close()))
		c.config.Dir = snapshot
		c.start()
		c.wantLimbo(1, 3)
		c.wantLimbo(2, 3)
		c.wantEntries(1, 3)
		c.write(counterAt(201))
		c.create(101)
	},
}

func (c *collecting) wantForgotten(id entry.LedgerID) {
	c.Helper()
	c.spy.missed()
	c.awaitRounds()
	c.wantEntries(id, 3)
	if !holdings(c.T, c.bookie)[id].Forgotten {
		c.Fatalf("ledger %d is not listed as forgotten", id)
	}
}
