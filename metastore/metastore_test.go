package metastore_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/storetest"
	"github.com/varve-io/varve/metastore"
)

var topic = names.Topic{Tenant: "t", Namespace: "ns", Local: "x"}

func TestSwapRepeatedIsStillOneWrite(t *testing.T) {
	kv, ctx := storetest.StartEtcd(t).NewKV(), testkit.Context(t)
	mine := metastore.Swap{Write: metastore.Put(metastore.TopicKey(topic), &metapb.Topic{Claim: 1})}
	first, err := mine.Commit(ctx, kv)
	testkit.Must(t, err)
	if again, err := mine.Commit(ctx, kv); again != first || err != nil {
		t.Fatalf("a repeat gives revision %d, %v; the first gave %d", again, err, first)
	}

	theirs := metastore.Swap{
		Write: metastore.Put(metastore.TopicKey(topic), &metapb.Topic{Claim: 2}),
		Also:  []metastore.Write{metastore.Put(metastore.LedgerKey(1), &metapb.Ledger{})},
	}
	if _, err := theirs.Commit(ctx, kv); !errors.Is(err, metastore.ErrConflict) {
		t.Fatalf("a stale swap gives %v", err)
	}
	if _, err := metastore.Get(ctx, kv, metastore.LedgerKey(1)); !errors.Is(err, metastore.ErrNotFound) {
		t.Fatalf("the loser's other write gives %v", err)
	}
}

func TestEnsureOutlastsALostReply(t *testing.T) {
	kv, ctx := storetest.StartEtcd(t).NewKV(), testkit.Context(t)
	electing := storetest.Intercept(kv, func(ctx context.Context, txn metastore.Txn) (metastore.TxnResult, error) {
		if result, err := kv.Txn(ctx, txn); !result.Applied {
			return result, err
		}
		return metastore.TxnResult{}, metastore.ErrUnreachable
	})
	for _, want := range []bool{true, false} {
		if _, created, err := metastore.Ensure(ctx, electing, metastore.TopicKey(topic), &metapb.Topic{Partitions: 2}); created != want || err != nil {
			t.Fatalf("created: %v, %v; want %v", created, err, want)
		}
	}
}

func TestNewerRecordIsRefusedByName(t *testing.T) {
	kv, ctx := storetest.StartEtcd(t).NewKV(), testkit.Context(t)
	_, err := kv.Txn(ctx, metastore.Txn{Writes: []metastore.Write{{Key: "cluster", Value: []byte{9}}}})
	testkit.Must(t, err)
	_, err = metastore.JoinCluster(ctx, kv, "c", "id")
	testkit.WantError(t, err, "cluster", "format version 9")
}

func TestListCrossesPagesAndKeepsToItsPrefix(t *testing.T) {
	kv, ctx := storetest.StartEtcd(t).NewKV(), testkit.Context(t)
	var writes []metastore.Write
	for i := range 4200 {
		name := names.Topic{Tenant: "t", Namespace: []string{"ns", "ns2"}[i%2], Local: fmt.Sprint(i)}
		if writes = append(writes, metastore.Put(metastore.TopicKey(name), &metapb.Topic{Writes: uint64(i)})); len(writes) == 100 {
			_, err := kv.Txn(ctx, metastore.Txn{Writes: writes})
			testkit.Must(t, err)
			writes = nil
		}
	}
	if listed, err := metastore.List(ctx, kv, metastore.TopicsOf("t/ns", false)); len(listed.Records) != 2100 || listed.Records["998"].Record.GetWrites() != 998 {
		t.Fatalf("listed %d topics, %v", len(listed.Records), err)
	}
}

func TestBookieMayStartTheClusterAndABrokerNameIt(t *testing.T) {
	kv, ctx := storetest.StartEtcd(t).NewKV(), testkit.Context(t)
	for i, name := range []string{"", "east", "", "east"} {
		if id, err := metastore.JoinCluster(ctx, kv, name, fmt.Sprint(i)); id != "0" || err != nil {
			t.Fatalf("joining as %q gives %q, %v", name, id, err)
		}
	}
}

type countingKV struct {
	metastore.KV
	lists atomic.Int64
}

func (c *countingKV) List(ctx context.Context, prefix string) ([]metastore.Value, int64, error) {
	c.lists.Add(1)
	return c.KV.List(ctx, prefix)
}

func TestFollowerKeepsUpWithoutListingAgain(t *testing.T) {
	const writes = 300
	kv := &countingKV{KV: storetest.StartEtcd(t).NewKV()}
	var latest atomic.Pointer[metastore.Listing[metapb.Broker]]
	for i := range writes {
		if i == writes/10 {
			metastore.Follow(t.Context(), loop.NewSerial(t.Context()), kv, metastore.Brokers, testkit.NewLog(t).Logger(), func(l metastore.Listing[metapb.Broker]) {
				if before := latest.Swap(&l); before != nil && before.Revision > l.Revision {
					t.Errorf("revision %d follows %d", l.Revision, before.Revision)
				}
			})
		}
		_, err := kv.Txn(t.Context(), metastore.Txn{Writes: []metastore.Write{
			metastore.Put(metastore.Brokers.Of(fmt.Sprint(i%17)), &metapb.Broker{Lease: int64(i)}), metastore.Delete(metastore.Brokers.Of(fmt.Sprint((i + 5) % 17))),
		}})
		testkit.Must(t, err)
	}
	want, err := metastore.List(t.Context(), kv.KV, metastore.Brokers)
	testkit.Must(t, err)
	testkit.Eventually(t, "it has them all", func() bool {
		return latest.Load() != nil && maps.EqualFunc(latest.Load().Records, want.Records, func(a, b metastore.Stored[metapb.Broker]) bool {
			return a.Revision == b.Revision && a.Record.GetLease() == b.Record.GetLease()
		})
	})
	if lists := kv.lists.Load(); lists > writes/20 {
		t.Fatalf("it listed %d times", lists)
	}
}

func TestPresenceComesBackAfterARevocationAndGoesWhenItStops(t *testing.T) {
	kv, logger := storetest.StartEtcd(t).NewKV(), testkit.NewLog(t).Logger()
	var listed atomic.Value
	l := loop.NewSerial(t.Context())
	metastore.Follow(t.Context(), l, kv, metastore.Brokers, logger, func(l metastore.Listing[metapb.Broker]) {
		listed.Store(metastore.Lease(l.Records["b"].Record.GetLease()))
	})
	lost := make(chan bool, 1)
	presence := &metastore.Presence{
		Loop: l, KV: kv, TTL: 10 * time.Second, Logger: logger,
		Record: func(l metastore.Lease) metastore.Write {
			return metastore.Put(metastore.Brokers.Of("b"), &metapb.Broker{Lease: int64(l)})
		},
		Joined: func(int64) {}, Renewed: func(time.Time) {}, Lost: func(early bool) { lost <- early },
	}
	awaitLeaseBut(t, &listed, -1)
	l.Post(presence.Start)
	first := awaitLeaseBut(t, &listed, 0)
	testkit.Must(t, kv.Revoke(t.Context(), first))
	if early := testkit.Receive(t, "the loss", lost); !early {
		t.Error("a revocation was taken for an expiry")
	}
	second := awaitLeaseBut(t, &listed, 0, first)
	l.Post(func() { presence.Stop(func() {}) })
	if left := awaitLeaseBut(t, &listed, second); left != 0 {
		t.Errorf("lease %d is listed after the stop", left)
	}
}

func awaitLeaseBut(t *testing.T, listed *atomic.Value, not ...metastore.Lease) (lease metastore.Lease) {
	t.Helper()
	testkit.Eventually(t, "the listing changes", func() (known bool) {
		lease, known = listed.Load().(metastore.Lease)
		return known && !slices.Contains(not, lease)
	})
	return lease
}

func TestClaimEndsWithItsCondition(t *testing.T) {
	kv, ctx := storetest.StartEtcd(t).NewKV(), testkit.Context(t)
	_, _, err := metastore.Ensure(ctx, kv, metastore.TopicKey(topic), &metapb.Topic{})
	testkit.Must(t, err)
	key, l := metastore.Bundles.Of("b"), loop.NewSerial(ctx)
	bundle, _, err := metastore.Ensure(ctx, kv, key, &metapb.Bundle{})
	testkit.Must(t, err)
	claim, err := loop.Await(ctx, l, func(done func(*metastore.Claim, error)) {
		metastore.TakeClaim(l, kv, testkit.NewLog(t).Logger(), topic, 1, []metastore.Condition{{Key: string(key), Revision: bundle.Revision}}, done)
	})
	testkit.Must(t, err)

	_, err = kv.Txn(ctx, metastore.Txn{Writes: []metastore.Write{metastore.Delete(key)}})
	testkit.Must(t, err)
	_, err = loop.Await(ctx, l, func(done func(int64, error)) {
		claim.Update(func(*metapb.Topic) []metastore.Write { return nil }, done)
	})
	if !errors.Is(err, metastore.ErrConflict) {
		t.Fatalf("an update after the bundle has gone gives %v", err)
	}
}

func TestClusterKeepsItsIdentity(t *testing.T) {
	kv, ctx := storetest.StartEtcd(t).NewKV(), testkit.Context(t)
	for _, fresh := range []string{"first", "second"} {
		if id, err := metastore.JoinCluster(ctx, kv, "east", fresh); id != "first" || err != nil {
			t.Fatalf("joined %q, %v", id, err)
		}
	}
	_, err := metastore.JoinCluster(ctx, kv, "west", "third")
	testkit.WantError(t, err, "--cluster east")
}

func TestLedgerIDsAreNeverShared(t *testing.T) {
	kv, ctx := storetest.StartEtcd(t).NewKV(), testkit.Context(t)
	var (
		seen    sync.Map
		workers sync.WaitGroup
	)
	for token := range uint64(16) {
		workers.Go(func() {
			first, err := metastore.ReserveLedgerIDs(ctx, kv, 10, token)
			if _, taken := seen.LoadOrStore(first, true); taken || first%10 != 1 || err != nil {
				t.Errorf("reserved from %d (taken: %v), %v", first, taken, err)
			}
		})
	}
	workers.Wait()
}

func TestLaterClaimEndsTheEarlierOne(t *testing.T) {
	kv, ctx := storetest.StartEtcd(t).NewKV(), testkit.Context(t)
	_, _, err := metastore.Ensure(ctx, kv, metastore.TopicKey(topic), &metapb.Topic{})
	testkit.Must(t, err)
	l, logger := loop.NewSerial(ctx), testkit.NewLog(t).Logger()
	take := func(token uint64) *metastore.Claim {
		claim, err := loop.Await(ctx, l, func(done func(*metastore.Claim, error)) {
			metastore.TakeClaim(l, storetest.LoseFirstReplies(kv), logger, topic, token, nil, done)
		})
		testkit.Must(t, err)
		return claim
	}
	addPage := func(claim *metastore.Claim) error {
		_, err := loop.Await(ctx, l, func(done func(int64, error)) {
			claim.Update(func(record *metapb.Topic) []metastore.Write { record.Pages++; return nil }, done)
		})
		return err
	}

	earlier := take(1)
	testkit.Must(t, addPage(earlier))
	later := take(2)
	for range 2 {
		if err := addPage(earlier); !errors.Is(err, metastore.ErrConflict) {
			t.Fatalf("the earlier claim's update gives %v", err)
		}
	}
	testkit.Must(t, addPage(later))
	if stored, err := metastore.Get(ctx, kv, metastore.TopicKey(topic)); err != nil || stored.Record.GetPages() != 2 {
		t.Fatalf("stored %v, %v; want two updates", stored.Record, err)
	}
}

// oneRenewal lets the first through, and notes when it was sent.
type oneRenewal struct {
	metastore.KV
	sent chan time.Time
}

func (l oneRenewal) Renew(ctx context.Context, lease metastore.Lease) error {
	select {
	case l.sent <- time.Now():
		return l.KV.Renew(ctx, lease)
	default:
		return testkit.ErrInjected
	}
}

func TestLeaseCountsFromWhenItsRenewalWasSent(t *testing.T) {
	kv, l := oneRenewal{storetest.StartEtcd(t).NewKV(), make(chan time.Time, 1)}, loop.NewSerial(t.Context())
	counted := make(chan time.Time, 2)
	presence := &metastore.Presence{
		Loop: l, KV: kv, TTL: 20 * time.Second, Logger: testkit.NewLog(t).Logger(),
		Record: func(metastore.Lease) metastore.Write {
			return metastore.Put(metastore.Brokers.Of("b"), &metapb.Broker{})
		},
		Joined: func(int64) {}, Renewed: func(sent time.Time) { counted <- sent }, Lost: func(bool) {},
	}
	l.Post(presence.Start)
	testkit.Receive(t, "the grant", counted)
	renewed := testkit.Receive(t, "a renewal", counted)
	l.Post(func() { presence.Stop(func() {}) })
	if sent := <-kv.sent; renewed.After(sent) {
		t.Fatalf("it counts from %v after the renewal was sent", renewed.Sub(sent))
	}
}
