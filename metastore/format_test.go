package metastore_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/storetest"
	"github.com/varve-io/varve/metastore"
)

var older, newer = metastore.Formats{Oldest: 1, Newest: 1}, metastore.Formats{Oldest: 1, Newest: 2}

// fleet is a cluster that was founded with the older format.
type fleet struct {
	*testing.T
	kv metastore.KV
}

func newFleet(t *testing.T, etcd *storetest.Etcd) fleet {
	f := fleet{t, etcd.NewKV()}
	_, err := older.JoinCluster(t.Context(), f.kv, "", "id")
	testkit.Must(t, err)
	return f
}

func (f fleet) broker(id string, knows metastore.Formats) error {
	record := metastore.Put(metastore.Brokers.Of(id), &metapb.Broker{HttpAddress: id + ":8080", NewestFormatVersion: knows.Newest})
	_, err := knows.Register(f.Context(), f.kv, metastore.Txn{Writes: []metastore.Write{record}})
	return err
}

func (f fleet) bookie(id string, knows metastore.Formats, change func(*metapb.Cookie)) error {
	return knows.RegisterBookie(f.Context(), f.kv, id, func(cookie *metapb.Cookie, _ bool) error {
		if cookie.Address = id + ":3181"; change != nil {
			change(cookie)
		}
		return nil
	})
}

func (f fleet) write(writes ...metastore.Write) {
	_, err := f.kv.Txn(f.Context(), metastore.Txn{Writes: writes})
	testkit.Must(f, err)
}

func (f fleet) revision() int64 {
	_, revision, err := f.kv.List(f.Context(), "")
	testkit.Must(f, err)
	return revision
}

func (f fleet) wantFinalized(by metastore.Formats, wantFrom, wantTo uint32) {
	f.Helper()
	if from, to, err := metastore.Finalize(f.Context(), f.kv, by); from != wantFrom || to != wantTo || err != nil {
		f.Fatalf("finalized from %d to %d: %v", from, to, err)
	}
}

func (f fleet) wantBehind(kv metastore.KV, by metastore.Formats, nodes string) {
	f.Helper()
	_, _, err := metastore.Finalize(f.Context(), kv, by)
	testkit.WantError(f, err, "format version 2 is unknown to "+nodes+";")
	if s, failure := metastore.SurveyFormats(f.Context(), f.kv, by); s.InUse != 1 || failure != nil || !errors.Is(err, metastore.ErrNodesBehind) {
		f.Fatalf("after %v, the survey is %+v, %v", err, s, failure)
	}
}

// before runs something just ahead of the first transaction that writes.
func (f fleet) before(run func()) metastore.KV {
	once := sync.OnceFunc(run)
	return storetest.Intercept(f.kv, func(ctx context.Context, txn metastore.Txn) (metastore.TxnResult, error) {
		if len(txn.Writes) > 0 {
			once()
		}
		return f.kv.Txn(ctx, txn)
	})
}

func TestFormatVersions(t *testing.T) {
	etcd := storetest.StartEtcd(t)
	for name, test := range map[string]func(fleet){
		"finalizing waits for every node":            finalizingWaitsForEveryNode,
		"a bookie that is gone is not waited for":    goneBookiesAreNotWaitedFor,
		"an old node joins during a finalize":        oldNodeJoinsDuringFinalize,
		"a finalize comes during an old node's join": finalizeComesDuringJoin,
		"a refused node changes nothing":             refusedNodeChangesNothing,
		"running nodes hear of a raise":              runningNodesHearOfARaise,
		"a node that has lapsed stays out":           lapsedNodeStaysOut,
	} {
		t.Run(name, func(t *testing.T) { test(newFleet(t, etcd)) })
	}
	t.Run("a new cluster has its founder's newest", func(t *testing.T) {
		f := fleet{t, etcd.NewKV()}
		_, err := newer.JoinCluster(t.Context(), f.kv, "c", "id")
		testkit.Must(t, err)
		f.wantFinalized(newer, 2, 2)
	})
	t.Run("a node leaves an empty etcd empty", func(t *testing.T) {
		f := fleet{t, etcd.NewKV()}
		testkit.Must(t, f.broker("a", older))
		f.write(metastore.Delete(metastore.Brokers.Of("a")))
		testkit.Must(t, f.kv.(*metastore.Etcd).CheckEmpty(t.Context()))
	})
}

func finalizingWaitsForEveryNode(f fleet) {
	testkit.Must(f, errors.Join(f.broker("a", older), f.broker("b", older), f.bookie("x", older, nil)))
	f.wantFinalized(older, 1, 1)
	testkit.Must(f, f.broker("a", newer))
	f.wantBehind(f.kv, newer, "bookie x (x:3181, down), broker b (b:8080)")
	testkit.Must(f, errors.Join(f.broker("b", newer), f.bookie("x", newer, nil)))
	f.wantBehind(f.kv, older, "the server that was asked")

	// It is killed and rolled back, and its last registration has yet to expire.
	f.write(metastore.Put(metastore.Bookies.Of("x"), &metapb.Bookie{NewestFormatVersion: 2}))
	testkit.Must(f, f.bookie("x", older, nil))
	f.wantBehind(f.kv, newer, "bookie x (x:3181)")
	testkit.Must(f, f.bookie("x", newer, nil))
	f.wantFinalized(newer, 1, 2)
	f.wantFinalized(newer, 2, 2)
}

func goneBookiesAreNotWaitedFor(f fleet) {
	testkit.Must(f, errors.Join(
		f.bookie("retired", older, func(c *metapb.Cookie) { c.Standing = metapb.Standing_STANDING_RETIRED }),
		f.bookie("given-up", older, func(c *metapb.Cookie) { c.Standing, c.GivenUp = metapb.Standing_STANDING_LEAVING, true }),
		f.bookie("never-served", older, func(c *metapb.Cookie) { c.Address = "" }),
		f.bookie("leaving", older, func(c *metapb.Cookie) { c.Standing = metapb.Standing_STANDING_LEAVING }),
	))
	f.write(metastore.Put(metastore.Bookies.Of("retired"), &metapb.Bookie{NewestFormatVersion: 1}))
	f.wantBehind(f.kv, newer, "bookie leaving (leaving:3181, down), bookie retired (retired:3181)")
	f.write(metastore.Delete(metastore.Bookies.Of("retired")), metastore.Delete(metastore.Cookies.Of("leaving")))
	f.wantFinalized(newer, 1, 2)
}

func oldNodeJoinsDuringFinalize(f fleet) {
	f.wantBehind(f.before(func() { testkit.Must(f, f.broker("a", older)) }), newer, "broker a (a:8080)")
	testkit.Must(f, f.broker("a", newer))
	f.wantBehind(f.before(func() { testkit.Must(f, f.bookie("x", older, nil)) }), newer, "bookie x (x:3181, down)")
}

func finalizeComesDuringJoin(f fleet) {
	late := fleet{f.T, f.before(func() { f.wantFinalized(newer, 1, 2) })}
	testkit.WantError(f, late.broker("a", older), "the cluster uses format version 2, and this binary knows 1 to 1")
	if s, err := metastore.SurveyFormats(f.Context(), f.kv, newer); len(s.Nodes) > 0 || err != nil {
		f.Fatal(s, err)
	}
}

func refusedNodeChangesNothing(f fleet) {
	before := f.revision()
	_, err := metastore.Formats{Oldest: 2, Newest: 3}.JoinCluster(f.Context(), f.kv, "c", "other")
	testkit.WantError(f, err, "uses format version 1, and this binary knows 2 to 3", "earlier release")
	if f.revision() != before {
		f.Fatal("a node that is too new has written")
	}

	f.wantFinalized(newer, 1, 2)
	before = f.revision()
	_, joinErr := older.JoinCluster(f.Context(), f.kv, "c", "other")
	_, followErr := older.Follow(f.Context(), f.kv, nil, nil)
	for i, err := range []error{joinErr, followErr, older.Admit(f.Context(), f.kv), f.broker("a", older), f.bookie("x", older, nil)} {
		if !errors.Is(err, metastore.ErrUnknownFormat) || f.revision() != before {
			f.Fatalf("way %d gives %v, and etcd has gone from revision %d to %d", i, err, before, f.revision())
		}
	}
}

func runningNodesHearOfARaise(f fleet) {
	logger, outgrown := testkit.NewLog(f).Logger(), make(chan error, 2)
	upgraded, err := newer.Follow(f.Context(), f.kv, logger, func(error) { outgrown <- errors.New("the wrong node") })
	testkit.Must(f, err)
	lapsed, err := older.Follow(f.Context(), f.kv, logger, func(err error) { outgrown <- err })
	if testkit.Must(f, err); upgraded.Version() != 1 {
		f.Fatalf("version %d is in use before the raise", upgraded.Version())
	}
	f.wantFinalized(newer, 1, 2)
	testkit.Eventually(f, "the raise is heard of", func() bool { return upgraded.Version() == 2 })
	if testkit.WantError(f, testkit.Receive(f, "the older node to be stopped", outgrown), "knows 1 to 1"); lapsed.Version() != 1 {
		f.Fatalf("the older node is told to write version %d", lapsed.Version())
	}
}

func lapsedNodeStaysOut(f fleet) {
	l, log, lease, cut := loop.NewSerial(f.Context()), testkit.NewLog(f), atomic.Int64{}, atomic.Bool{}
	joined := make(chan int64, 2)
	presence := &metastore.Presence{
		Loop: l, TTL: 2 * time.Second, Logger: log.Logger(), Formats: older,
		KV: storetest.Intercept(f.kv, func(ctx context.Context, txn metastore.Txn) (metastore.TxnResult, error) {
			if cut.Load() {
				return metastore.TxnResult{}, testkit.ErrInjected
			}
			return f.kv.Txn(ctx, txn)
		}),
		Record: func(held metastore.Lease) metastore.Write {
			lease.Store(int64(held))
			return metastore.Put(metastore.Brokers.Of("a"), &metapb.Broker{HttpAddress: "a:8080", NewestFormatVersion: 1})
		},
		Joined: func(revision int64) { joined <- revision }, Renewed: func(time.Time) {}, Lost: func(bool) {},
	}
	l.Post(presence.Start)
	defer func() {
		testkit.Must(f, loop.Do(f.Context(), l, func(done func(error)) { presence.Stop(func() { done(nil) }) }))
	}()
	testkit.Receive(f, "the registration", joined)
	f.wantBehind(f.kv, newer, "broker a (a:8080)")

	cut.Store(true)
	testkit.Must(f, f.kv.Revoke(f.Context(), metastore.Lease(lease.Load())))
	f.wantFinalized(newer, 1, 2)
	cut.Store(false)
	log.Await(f, "the cluster uses format version 2")
	if _, err := metastore.Get(f.Context(), f.kv, metastore.Brokers.Of("a")); !errors.Is(err, metastore.ErrNotFound) || len(joined) > 0 {
		f.Fatalf("it has registered again: %v", err)
	}
}

func TestRestoreRefusesANewerCluster(t *testing.T) {
	etcd, dump := storetest.StartEtcd(t).NewKV().(*metastore.Etcd), metastore.Dump{}
	dump.Apply(metastore.Put(metastore.Key[metapb.Cluster]("cluster"), &metapb.Cluster{Id: "id", FormatVersion: 99}))
	testkit.WantError(t, etcd.Restore(t.Context(), dump, time.Now(), time.Now(), false), "uses format version 99")
	if values, _, err := etcd.List(t.Context(), ""); len(values) > 0 || err != nil {
		t.Fatal(values, err)
	}
}

func TestRewritesKeepFieldsThatTheyDoNotKnow(t *testing.T) {
	const unknown = "\xfa\x07\x05later"
	etcd := storetest.StartEtcd(t)
	f, restored := newFleet(t, etcd), fleet{t, etcd.NewKV()}
	keys := []string{"cluster", "ledger-ids", "cookies/x"}
	for _, w := range []metastore.Write{metastore.Put(metastore.Key[metapb.Cluster](keys[0]), &metapb.Cluster{Id: "id"}), {Key: keys[1], Value: []byte{1}}, {Key: keys[2], Value: []byte{1}}} {
		f.write(metastore.Write{Key: w.Key, Value: append(w.Value, unknown...)})
	}
	source := f.kv.(*metastore.Etcd)
	_, joinErr := older.JoinCluster(t.Context(), f.kv, "named", "id")
	_, reserveErr := metastore.ReserveLedgerIDs(t.Context(), f.kv, 10, 1)
	testkit.Must(t, errors.Join(joinErr, reserveErr, source.SkipLedgerIDs(t.Context(), 50), f.bookie("x", newer, nil)))
	testkit.Must(t, restored.kv.(*metastore.Etcd).Restore(t.Context(), dumpOf(t, source), time.Now(), time.Now(), false))
	restored.wantFinalized(newer, 1, 2)
	dump := dumpOf(t, restored.kv.(*metastore.Etcd))
	for _, key := range keys {
		if !strings.HasSuffix(string(dump[key]), unknown) {
			t.Errorf("%s has become %q", key, dump[key])
		}
	}
}
