package broker_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/varve-io/varve/broker"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
	"github.com/varve-io/varve/internal/testkit/s3test"
	"github.com/varve-io/varve/internal/testkit/storetest"
	"github.com/varve-io/varve/metastore"
)

func TestMain(m *testing.M) {
	code := m.Run()
	s3test.Stop()
	os.Exit(code)
}

// withLedgers leaves three closed ledgers of a topic that is due to be offloaded, and no broker.
func withLedgers(t *testing.T, payloads []string) (*cluster, *s3test.Place) {
	c, place := newCluster(t), s3test.New(t)
	c.settings.LedgerMaxEntries, c.settings.SweepEvery = int64(len(payloads)/3), 10*time.Millisecond
	n := c.start()
	pulsartest.Publish(t, n.Producer(unbatched), payloads...)
	n.crash()
	c.settings.Offload, c.settings.Policies["offload-size"], c.settings.Policies["offload-lag"] = place.Settings(), "0", "0"
	return c, place
}

func (c *cluster) startWith(txn storetest.TxnFunc) *node {
	_, bookies := storetest.Gates(c.bookies)
	return startNode(c.T, broker.Config{Settings: c.settings, KV: storetest.Intercept(c.kv, txn), Bookies: bookies, Quorum: ledger.Quorum{Ensemble: 3, Write: 3, Ack: 2}})
}

func (c *cluster) isReleased() bool {
	record := c.record()
	return c.count("objects/") == 3 && record.GetReleasedThrough() == record.GetOffloadedThrough()
}

// wantOnlyObjects has a new broker finish the job, and read it all back.
func (c *cluster) wantOnlyObjects(place *s3test.Place, payloads []string) {
	n := c.start()
	testkit.Eventually(c, "three objects are all there is", func() bool { return c.isReleased() && len(place.Keys()) == 3 && place.Unfinished() == 0 })
	if pulsartest.WantPayloads(c, n.ReadAll(topic), payloads...); c.count("ledgers/") > 1 {
		c.Fatalf("%d ledgers are left on bookies", c.count("ledgers/"))
	}
}

func TestOffloadSurvivesEachWriteOfUnknownOutcome(t *testing.T) {
	for _, lands := range []bool{true, false} {
		// Each ledger takes three writes.
		for step := range int64(4) {
			t.Run(fmt.Sprint("lands ", lands, " at ", step), func(t *testing.T) {
				c, place := withLedgers(t, testkit.Numbered(0, 300))
				var writes atomic.Int64
				n := c.startWith(func(ctx context.Context, txn metastore.Txn) (metastore.TxnResult, error) {
					if len(txn.Writes) == 0 || !strings.HasPrefix(txn.Writes[0].Key, "topics/") {
						return c.kv.Txn(ctx, txn)
					}
					if writes.Load() == 0 && !strings.Contains(string(txn.Writes[0].Value), place.URL()) {
						return c.kv.Txn(ctx, txn)
					}
					if nth := writes.Add(1) - 1; nth < step || nth == step && lands {
						if result, err := c.kv.Txn(ctx, txn); nth < step {
							return result, err
						}
					}
					return metastore.TxnResult{}, testkit.ErrInjected
				})
				testkit.Eventually(t, "the write has been tried twice", func() bool { return writes.Load() > step+1 })
				if stored := len(place.Keys()); stored != min(int(step), 1) {
					t.Fatalf("there are %d objects while the outcome is unknown", stored)
				}
				n.crash()
				c.wantOnlyObjects(place, testkit.Numbered(0, 300))
			})
		}
	}
}

func TestOffloadGoesOnThroughLostReplies(t *testing.T) {
	c, place := withLedgers(t, testkit.Numbered(0, 300))
	n := c.startWith(storetest.LoseFirstReplies(c.kv).Txn)
	testkit.Eventually(t, "all is offloaded", c.isReleased)
	n.crash()
	c.wantOnlyObjects(place, testkit.Numbered(0, 300))
}

func TestOffloadSurvivesACrashAtEachRequest(t *testing.T) {
	var payloads []string
	for n := range 18 {
		payloads = append(payloads, fmt.Sprint(n, strings.Repeat("x", 1<<20)))
	}
	c, place := withLedgers(t, payloads)
	// Each broker gets one request further than the last, which is carried out and never answered.
	crashes := int64(0)
	for ; !c.isReleased(); crashes++ {
		var requests atomic.Int64
		answered := crashes // A dead broker's last request may come after its round.
		place.Fail(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if !strings.Contains(r.URL.String(), ".ledger") {
				server.ServeHTTP(w, r)
			} else if nth := requests.Add(1); nth <= answered {
				server.ServeHTTP(w, r)
			} else {
				if nth == answered+1 {
					server.ServeHTTP(httptest.NewRecorder(), r)
					requests.Add(1 << 32)
				}
				s3test.Hung(w, r, server)
			}
		})
		// No sweep comes between, so that the requests are the topic's own.
		c.settings.SweepEvery = time.Hour
		n := c.start()
		n.Producer(unbatched)
		testkit.Eventually(t, "a request is cut short", func() bool { return requests.Load() > 1<<32 || c.isReleased() })
		n.crash()
	}
	if place.Fail(nil); crashes < 8 || c.count("garbage/") == 0 {
		t.Fatalf("%d crashes left %d uploads to clear up", crashes, c.count("garbage/"))
	}
	c.settings.SweepEvery = 10 * time.Millisecond
	c.wantOnlyObjects(place, payloads)
	testkit.Eventually(t, "no garbage is left", func() bool { return c.count("garbage/") == 0 })
}

func TestOffloadByADeposedOwnerIsClearedUp(t *testing.T) {
	c, place := withLedgers(t, testkit.Numbered(0, 300))
	arrived, resume, landed := make(chan struct{}), make(chan struct{}), make(chan struct{})
	await := func(event chan struct{}) {
		select {
		case <-event:
		case <-t.Context().Done():
		}
	}
	var first, removed atomic.Bool
	place.Fail(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, ".ledger") && !first.Swap(true) {
			close(arrived)
			await(resume)
			defer close(landed)
		} else if r.Method == http.MethodDelete && strings.HasSuffix(r.URL.Path, ".ledger") && removed.Swap(true) {
			await(landed) // The writer is frozen for less than the wait between the two removals, however slow this machine is.
		}
		server.ServeHTTP(w, r)
	})
	c.settings.SweepEvery = time.Hour
	old := c.start()
	producer := old.Producer(unbatched)
	testkit.Receive(t, "the upload", arrived)
	producer.Close()
	c.settings.SweepEvery = 50 * time.Millisecond
	n := c.start()
	testkit.Eventually(t, "the upload has been given up, and deleted once", func() bool { return n.metric("varve_offload_removed_objects_total") == 1 })
	close(resume)
	old.log.Await(t, "giving up the topic")
	testkit.Eventually(t, "no garbage is left", func() bool { return c.count("garbage/") == 0 })
	n.crash()
	c.wantOnlyObjects(place, testkit.Numbered(0, 300))
}

func TestOffloadedLedgersGoWithTheirPagesWhenTheTopicDoes(t *testing.T) {
	c, place := newCluster(t), s3test.New(t)
	c.settings.LedgerMaxEntries, c.settings.SweepEvery = 1, 20*time.Millisecond
	c.settings.Offload, c.settings.Policies["offload-size"], c.settings.Policies["offload-lag"] = place.Settings(), "0", "0"
	n := c.start()
	producer := n.Producer(unbatched)
	pulsartest.Publish(t, producer, testkit.Numbered(0, 140)...)
	producer.Close()
	testkit.Eventually(t, "all is offloaded", func() bool { return n.metric("varve_offload_verified_ledgers_total") == 140 })
	pulsartest.WantPayloads(t, n.ReadAll(topic), testkit.Numbered(0, 140)...)

	c.set(topic, "retention", "1KiB")
	testkit.Eventually(t, "most are trimmed", func() bool { return len(place.Keys()) < 30 && c.count("objects/") == len(place.Keys()) })
	pulsartest.WantPayloads(t, n.ReadAll(topic), testkit.Numbered(140-len(place.Keys()), 140)...)
	c.set(topic, "delete-inactive", "1s")
	c.set(topic, "retention", "none")
	testkit.Eventually(t, "nothing is left", func() bool {
		return len(place.Keys())+c.count("objects/")+c.count("garbage/")+c.count("ledgers/")+c.count("topics/") == 0
	})
}
