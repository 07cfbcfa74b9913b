package offload_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/s3test"
	"github.com/varve-io/varve/internal/testkit/storetest"
	"github.com/varve-io/varve/offload"
)

func TestMain(m *testing.M) {
	code := m.Run()
	s3test.Stop()
	os.Exit(code)
}

const memoryBytes, entryBytes = 32 << 20, 64 << 10

var orders = names.Topic{Tenant: "acme", Namespace: "shop", Local: "orders"}

func open(t *testing.T, settings offload.Settings) *offload.Tier {
	tier, err := offload.Open(t.Context(), offload.Config{
		Settings: settings, Cluster: "test", ClusterID: testkit.ClusterID, MemoryBytes: memoryBytes, Logger: testkit.NewLog(t).Logger(),
	})
	testkit.Must(t, err)
	return tier
}

func payloadOf(n int64, size int) []byte {
	payload := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(n), byte(n >> 8)}).Read(payload)
	return payload
}

func planned(tier *offload.Tier, id entry.LedgerID, before, entries int64) offload.Upload {
	to, _ := tier.Choose("", "")
	size := int64(len(offload.Stamped(0, nil))) + entryBytes
	return offload.Upload{
		Object: &metapb.Object{Destination: to.String(), Key: tier.NewKey(orders, id, 1), Ledger: int64(id), EntriesBefore: before, Entries: entries, Bytes: entries * size, FormatVersion: 1},
		Topic:  orders, Progress: &atomic.Int64{},
		Read: func(_ context.Context, first int64) ([]ledger.Entry, error) {
			return []ledger.Entry{{Data: offload.Stamped(before+first, payloadOf(before+first, entryBytes))}}, nil
		},
	}
}

func upload(t *testing.T, tier *offload.Tier, id entry.LedgerID, before, entries int64) *metapb.Object {
	object, err := tier.Upload(t.Context(), planned(tier, id, before, entries))
	testkit.Must(t, err)
	return object
}

func TestStoresKeepOneContract(t *testing.T) {
	for name, settings := range map[string]offload.Settings{"bucket": s3test.New(t).Settings(), "directory": {Default: offload.Destination{Path: t.TempDir()}}} {
		t.Run(name, func(t *testing.T) {
			tier := open(t, settings)
			testkit.Must(t, tier.Check(t.Context(), storetest.StartEtcd(t).NewKV()))
			store, err := tier.StoreAt(settings.Default)
			testkit.Must(t, err)
			ctx := testkit.Context(t)
			put := func(key string, data []byte, failure error) error {
				return store.Put(ctx, key, int64(len(data)), func(w io.Writer) error {
					_, err := w.Write(data)
					return errors.Join(err, failure)
				})
			}
			for _, size := range []int{100, 5 << 20, 11 << 20} {
				data := payloadOf(1, size)
				testkit.WantError(t, put("a/b", data, testkit.ErrInjected), "injected")
				if _, err := store.Size(ctx, "a/b"); !errors.Is(err, offload.ErrMissing) {
					t.Fatalf("a put that failed leaves %v", err)
				}
				testkit.Must(t, errors.Join(put("a/b", data, nil), put("a/bc", data[:1], nil), put("a/c/d", data[:1], nil)))
				body, err := store.Read(ctx, "a/b", int64(size-50), 50)
				testkit.Must(t, err)
				if end, _ := io.ReadAll(body); body.Close() != nil || !bytes.Equal(end, data[size-50:]) {
					t.Fatalf("the last 50 bytes read as %d others", len(end))
				}
				for _, offset := range []int{size - 10, size + 10} {
					if _, err := store.Read(ctx, "a/b", int64(offset), 50); !errors.Is(err, ledger.ErrCorrupt) {
						t.Fatalf("a read past the end gives %v", err)
					}
				}
				testkit.Must(t, errors.Join(store.Remove(ctx, "a/b"), store.Remove(ctx, "a/b")))
				if _, err := store.Read(ctx, "a/b", 0, 1); !errors.Is(err, offload.ErrMissing) {
					t.Fatalf("a read of what was removed gives %v", err)
				}
				if listed, err := store.List(ctx, "a/"); !slices.Equal(listed, []offload.Listed{{Key: "a/bc", Size: 1}, {Key: "a/c/"}}) {
					t.Fatalf("the folder has %v: %v", listed, err)
				}
			}
		})
	}
}

func TestStoreKeepsNoPartsOfAnUploadThatIsRepeated(t *testing.T) {
	place := s3test.New(t)
	tier := open(t, place.Settings())
	broken := planned(tier, 1, 0, 200)
	read := broken.Read
	broken.Read = func(ctx context.Context, first int64) ([]ledger.Entry, error) {
		if first == 150 {
			return nil, testkit.ErrInjected
		}
		return read(ctx, first)
	}
	_, err := tier.Upload(t.Context(), broken)
	if testkit.WantError(t, err, "ledger 1", "injected"); place.Unfinished() != 1 || tier.IsTroubled(place.URL()) {
		t.Fatalf("%d uploads are unfinished, or the store is blamed", place.Unfinished())
	}
	if testkit.Must(t, tier.Verify(t.Context(), upload(t, tier, 1, 0, 200))); place.Unfinished() != 0 || tier.MemoryUsed() != 0 {
		t.Fatalf("%d uploads are unfinished, and %d bytes in use", place.Unfinished(), tier.MemoryUsed())
	}
}

// replay reads as a log does, and checks every entry and the memory in use.
func replay(t *testing.T, tier *offload.Tier, objects []*metapb.Object, from, to entry.Number) {
	var trails offload.Trails
	for n := from; n < to; {
		i := slices.IndexFunc(objects, func(o *metapb.Object) bool { return int64(n) < o.GetEntriesBefore()+o.GetEntries() })
		block, err := tier.Read(t.Context(), objects[i], n)
		if err != nil || tier.MemoryUsed() > memoryBytes {
			t.Errorf("at entry %d, with %d bytes in use: %v", n, tier.MemoryUsed(), err)
			return
		}
		tier.Follow(&trails, objects[i], block, slices.Values(objects[i+1:]))
		for _, e := range block[n-block[0].Number:] {
			if want := (entry.ID{Ledger: entry.LedgerID(objects[i].GetLedger()), Entry: int64(n) - objects[i].GetEntriesBefore()}); e.ID != want ||
				e.Number != n || !bytes.Equal(e.Payload, payloadOf(int64(n), entryBytes)) {
				t.Errorf("entry %d, %v, is %d, %v, or has other bytes", n, want, e.Number, e.ID)
				return
			}
			n++
		}
	}
}

func TestStoreIsReadInBoundedMemoryAndFewRequests(t *testing.T) {
	place := s3test.New(t)
	tier := open(t, place.Settings())
	objects := []*metapb.Object{upload(t, tier, 1, 0, 800), upload(t, tier, 5, 800, 3), upload(t, tier, 6, 803, 197)}

	before := place.Reads()
	if replay(t, tier, objects, 410, 430); place.Reads()-before != 3 {
		t.Fatalf("a seek and two blocks take %d requests", place.Reads()-before)
	}
	before = place.Reads()
	if replay(t, open(t, place.Settings()), objects, 0, 1000); place.Reads()-before > 63/2 {
		t.Fatalf("63 blocks take %d requests", place.Reads()-before)
	}
	var readers sync.WaitGroup
	for i := range entry.Number(40) {
		readers.Go(func() { replay(t, tier, objects, 20*i, 20*i+100) })
	}
	readers.Wait()
}

func TestStoreThatHangsLeavesRoomForOthersReaders(t *testing.T) {
	place, dir := s3test.New(t), offload.Destination{Path: t.TempDir()}
	settings := place.Settings()
	settings.Allowed = []offload.Destination{dir}
	tier := open(t, settings)
	testkit.Must(t, tier.Check(t.Context(), storetest.StartEtcd(t).NewKV()))
	hung, local := upload(t, tier, 1, 0, 500), planned(tier, 2, 0, 20)
	local.Object.Destination = dir.String()
	healthy, err := tier.Upload(t.Context(), local)
	testkit.Must(t, err)
	replay(t, tier, []*metapb.Object{hung}, 0, 1)

	place.Fail(s3test.Hung)
	var ended atomic.Int64
	for n := entry.Number(16); n < 500; n += 16 {
		go func() {
			_, _ = tier.Read(t.Context(), hung, n)
			ended.Add(1)
		}()
	}
	testkit.Eventually(t, "they have filled the cache", func() bool { return tier.MemoryUsed() > 23<<20 && tier.Cached(hung, 0) == nil })
	if replay(t, tier, []*metapb.Object{healthy}, 0, 20); ended.Load() > 0 {
		t.Fatal("it waited for them")
	}
}

func TestStoreIsReadAhead(t *testing.T) {
	tier := open(t, s3test.New(t).Settings())
	objects := []*metapb.Object{upload(t, tier, 1, 0, 64), upload(t, tier, 2, 64, 64)}
	replay(t, tier, objects, 0, 64)
	testkit.Eventually(t, "the next object's first blocks are cached", func() bool { return tier.Cached(objects[1], 64) != nil && tier.Cached(objects[1], 90) != nil })
}

func TestStoreIsAskedAgainWhenABodyBreaksOff(t *testing.T) {
	place := s3test.New(t)
	tier := open(t, place.Settings())
	object := upload(t, tier, 1, 0, 100)
	var seen sync.Map
	place.Fail(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		whole := httptest.NewRecorder()
		server.ServeHTTP(whole, r)
		for name, values := range whole.Header() {
			w.Header()[name] = values
		}
		w.WriteHeader(whole.Code)
		// Each range is cut the first time that it is asked for, unless it is what is left of one.
		if _, again := seen.LoadOrStore(whole.Header().Get("Content-Range")[len(whole.Header().Get("Content-Range"))-16:], true); !again {
			whole.Body.Truncate(whole.Body.Len() / 2)
		}
		_, _ = whole.Body.WriteTo(w)
	})
	replay(t, tier, []*metapb.Object{object}, 0, 100)
	seen.Clear()
	testkit.Must(t, tier.Verify(t.Context(), object))
}

func TestStoredObjectOfAnotherLedgerIsDamage(t *testing.T) {
	place := s3test.New(t)
	tier := open(t, place.Settings())
	first, second := upload(t, tier, 1, 0, 2), upload(t, tier, 2, 0, 2)
	place.Put(first.GetKey(), place.Get(second.GetKey()))
	_, err := tier.Read(t.Context(), first, 0)
	if testkit.WantError(t, err, "cannot read ledger 1", first.GetKey(), "of ledger 2"); !offload.IsLost(err) {
		t.Fatal("it does not count as lost")
	}
}

func TestStoreStopsAStartOnlyWithSettingsThatHaveNeverWorked(t *testing.T) {
	place, kv := s3test.New(t), storetest.StartEtcd(t).NewKV()
	check := func(change func(*offload.Settings)) error {
		settings := place.Settings()
		change(&settings)
		return open(t, settings).Check(t.Context(), kv)
	}
	same := func(*offload.Settings) {}
	testkit.WantError(t, check(func(s *offload.Settings) { s.Default.Bucket = "absent" }), "s3://absent", "has no bucket absent")
	if s3test.IsReal() {
		testkit.WantError(t, check(func(s *offload.Settings) { s.S3.SecretKey = "wrong" }), "check the access key", "SignatureDoesNotMatch")
	}
	place.Fail(s3test.Answering(http.StatusForbidden, "InvalidAccessKeyId"))
	testkit.WantError(t, check(same), "check the access key")
	for _, fault := range []s3test.Fault{s3test.Down, nil, s3test.Answering(http.StatusForbidden, "InvalidAccessKeyId")} {
		place.Fail(fault)
		testkit.Must(t, check(same))
	}
	if keys := place.Keys(); len(keys) > 0 {
		t.Fatalf("the checks leave %v", keys)
	}
}
