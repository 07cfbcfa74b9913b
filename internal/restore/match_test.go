package restore

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/varve-io/varve/internal/backup"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/frugal"
	"github.com/varve-io/varve/metastore"
	"github.com/varve-io/varve/offload"
)

var orders = names.Topic{Tenant: "acme", Namespace: "shop", Local: "orders"}

// scene is a backup of one topic, and a bucket. Ledger n starts at entry 10(n-1).
type scene struct {
	t       testing.TB
	from    *backup.Reader
	options Options
	tier    *offload.Tier
}

func newScene(t testing.TB, ledgers int64) *scene {
	bucket := t.TempDir()
	testkit.Must(t, os.WriteFile(filepath.Join(bucket, "varve-offload"), nil, 0o600))
	s := &scene{
		t: t, from: &backup.Reader{Header: backup.Header{Cluster: "c", ClusterID: testkit.ClusterID}, Records: metastore.Dump{}},
		options: Options{Offload: offload.Settings{Default: offload.Destination{Path: bucket}}, Logger: testkit.NewLog(t).Logger()},
	}
	record := &metapb.Topic{}
	for n := range ledgers {
		record.Links = append(record.Links, &metapb.Link{Ledger: n + 1, EntriesBefore: 10 * n})
		s.from.Records.Apply(metastore.Put(metastore.LedgerKey(entry.LedgerID(n+1)), &metapb.Ledger{State: metapb.LedgerState_LEDGER_STATE_OPEN}))
	}
	s.from.Records.Apply(metastore.Put(metastore.TopicKey(orders), record))
	var err error
	s.tier, err = offload.Open(t.Context(), offload.Config{Settings: s.options.Offload, Cluster: "c", ClusterID: testkit.ClusterID, MemoryBytes: 32 << 20, Logger: s.options.Logger})
	testkit.Must(t, err)
	return s
}

func (s *scene) upload(id entry.LedgerID, before, entries int64) {
	stamped := func(n int64) []byte {
		draft := entry.NewDraft(1).Describe(&entry.Envelope{Format: entry.FormatPulsar, Messages: 1})
		draft.Stamp(1000+n, n, 0, false)
		return draft
	}
	_, err := s.tier.Upload(s.t.Context(), offload.Upload{
		Object: &metapb.Object{
			Destination: s.options.Offload.Default.String(), Key: s.tier.NewKey(orders, id, uint64(entries)), Ledger: int64(id),
			EntriesBefore: before, Entries: entries, Bytes: entries * int64(len(stamped(0))), FormatVersion: offload.FormatVersion,
		},
		Topic: orders, Progress: &atomic.Int64{},
		Read: func(_ context.Context, first int64) ([]ledger.Entry, error) {
			return []ledger.Entry{{Data: stamped(before + first)}}, nil
		},
	})
	testkit.Must(s.t, err)
}

func (s *scene) reconcile() (topic Topic) {
	report, err := reconcile(s.t.Context(), s.from, s.options)
	if testkit.Must(s.t, err); len(report.Topics) > 0 {
		topic = report.Topics[0]
	}
	return topic
}

func TestNewerObjectsThatCannotBeLinkedAreReported(t *testing.T) {
	// Ledger 2 has no object, whether the backup knows of it or not.
	for known, want := range map[int64]string{1: "2 more of its ledgers, from 3 on", 2: "2 more of its ledgers, from 3 on", 3: "1 more of its ledgers, from 4 on", 4: ""} {
		s := newScene(t, known)
		for _, id := range []entry.LedgerID{1, 3, 4} {
			s.upload(id, 10*int64(id-1), 10)
		}
		got := s.reconcile()
		if said := strings.Join(got.Problems, "\n"); got.Linked != 1 || got.Added != 0 || !strings.Contains(said, want) || strings.Contains(said, "export") != (want != "") {
			t.Errorf("with %d ledgers in the backup: %+v", known, got)
		}
	}
}

// FuzzReconcile gives a topic any record, page and object, and checks that what a restore makes of them can be read.
func FuzzReconcile(f *testing.F) {
	s := newScene(f, 2)
	for _, id := range []entry.LedgerID{2, 3, 5} {
		s.upload(id, 10*int64(id-1), 10)
	}
	links := []*metapb.Link{{Ledger: 1}, {Ledger: 2, EntriesBefore: 10}}
	page := metastore.Put(metastore.ChainPageKey(orders, 0), &metapb.ChainPage{Links: links[:1]}).Value
	object := metastore.Put(metastore.ObjectKey(1), &metapb.Object{
		Destination: s.options.Offload.Default.String(), Key: "gone", Ledger: 1, Entries: 10, LastEnvelope: entry.StandIn(0),
	})
	for _, record := range []*metapb.Topic{
		{Links: links}, {Pages: 1, Links: links[1:], OffloadedThrough: 1, ReleasedThrough: 1, NextLedger: 3}, {Start: links[0]}, {Links: links[:1], OffloadedThrough: 1, ReleasedThrough: 1},
	} {
		f.Add(metastore.Put(metastore.TopicKey(orders), record).Value, page, int64(10), []byte(entry.StandIn(0)))
	}
	base := s.from.Records
	f.Fuzz(func(t *testing.T, record, page []byte, entries int64, envelope []byte) {
		from := &backup.Reader{Header: s.from.Header, Records: maps.Clone(base)}
		from.WithLog = entries%2 != 0
		// The object's destination is not varied, so that nothing is looked for outside the test's own directory.
		recorded, _ := metastore.In(metastore.Dump{object.Key: object.Value}, metastore.ObjectKey(1))
		recorded.Entries, recorded.LastEnvelope = entries, envelope
		from.Records.Apply(metastore.Put(metastore.ObjectKey(1), recorded),
			metastore.Write{Key: string(metastore.TopicKey(orders)), Value: record}, metastore.Write{Key: string(metastore.ChainPageKey(orders, 0)), Value: page})
		var err error
		frugal.Check(t, len(record)+len(page)+len(envelope), 0, func() { _, err = reconcile(t.Context(), from, s.options) })
		if err != nil {
			return
		}
		restored, err := metastore.In(from.Records, metastore.TopicKey(orders))
		if testkit.Must(t, err); (restored == nil) != (record == nil) {
			t.Fatalf("the topic's record has become %v", restored)
		}
	})
}
