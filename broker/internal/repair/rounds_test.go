package repair

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/varve-io/varve/bookie"
	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/storetest"
	"github.com/varve-io/varve/internal/vfs"
	"github.com/varve-io/varve/metastore"
)

const (
	siteTopic                 = "persistent://public/default/t"
	siteLedger entry.LedgerID = 7
)

// site is real bookies and a real etcd, with one ledger and a leader that takes a round when told to.
type site struct {
	*testing.T
	kv     metastore.KV
	leader *leader
	ids    []string
	// hung is a bookie that stays registered while it is away.
	hung string

	mu      sync.Mutex
	bookies map[string]ledger.Bookie
	dirs    map[string]string
	away    map[string]bool
}

func newSite(t *testing.T, ids ...string) *site {
	s := &site{T: t, kv: storetest.StartEtcd(t).NewKV(), ids: ids, bookies: map[string]ledger.Bookie{}, dirs: map[string]string{}, away: map[string]bool{}}
	s.write(metastore.Put(metastore.LedgerIDsKey, &metapb.LedgerIds{Next: 101}))
	for _, id := range ids {
		s.start(id, t.TempDir())
	}
	logger := testkit.NewLog(t).Logger()
	s.leader = newLeader(&Repair{
		config: Config{
			Settings: Settings{After: time.Hour}, KV: s.kv, Bookies: s, Quorum: ledger.Quorum{Ensemble: 1, Write: 1, Ack: 1}, Every: time.Minute,
			Ledgers: ledger.NewClient(ledger.Config{KV: s.kv, Cluster: s, Lag: budget.NewPool(1 << 20), Random: rand.Uint64, Logger: logger}),
			Leads:   func() bool { return true }, Logger: logger,
		},
		metrics: newMetrics(nil), surveying: make(chan struct{}, 1), wake: make(chan struct{}, 1),
	})
	return s
}

func (s *site) start(id, path string) {
	dir, err := vfs.OpenDir(path)
	testkit.Must(s, err)
	b, err := bookie.Open(s.Context(), bookie.Config{ID: id, ClusterID: testkit.ClusterID, KV: s.kv, LogDir: dir, Peers: s, Logger: testkit.NewLog(s).Logger()})
	testkit.Must(s, err)
	s.Cleanup(func() { testkit.Must(s, b.Close()) })
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bookies[id], s.dirs[id] = b, path
}

// crash starts a bookie again from its log as it is now, with a change to that.
func (s *site) crash(id string, change func(log []byte) []byte) {
	image := s.TempDir()
	testkit.Must(s, os.CopyFS(image, os.DirFS(s.dirs[id])))
	paths, _ := filepath.Glob(filepath.Join(image, "0*"))
	log, err := os.ReadFile(paths[len(paths)-1])
	testkit.Must(s, errors.Join(err, os.WriteFile(paths[len(paths)-1], change(log), 0o600)))
	s.start(id, image)
}

func (s *site) setAway(away bool, ids ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range ids {
		s.away[id] = away
	}
}

func (s *site) Members() (members []ledger.Member) {
	cookies, _ := metastore.List(context.Background(), s.kv, metastore.Cookies)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range s.ids {
		standing := cookies.Records[id].Record.GetStanding()
		members = append(members, ledger.Member{
			ID: id, Address: id + ":1", Live: !s.away[id] || id == s.hung, Condition: ledger.Condition{FreeBytes: 1 << 30},
			Leaving: standing != metapb.Standing_STANDING_UNSPECIFIED, Retired: standing == metapb.Standing_STANDING_RETIRED,
			GivenUp: cookies.Records[id].Record.GetGivenUp(),
		})
	}
	return members
}

func (s *site) Bookie(id ledger.BookieID) ledger.Bookie {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.away[id] || s.bookies[id] == nil {
		return ledger.Unreachable{Err: testkit.ErrInjected}
	}
	return s.bookies[id]
}

func (s *site) Drop(ledger.BookieID, error) {}

func (s *site) write(writes ...metastore.Write) {
	_, err := s.kv.Txn(s.Context(), metastore.Txn{Writes: writes})
	testkit.Must(s, err)
}

const stillOpen = -1

func (s *site) record(entries int64, write, ack uint32, ensemble ...string) {
	record := &metapb.Ledger{State: metapb.LedgerState_LEDGER_STATE_OPEN, Topic: siteTopic, WriteQuorum: write, AckQuorum: ack, Fragments: []*metapb.Fragment{{Bookies: ensemble}}}
	if entries != stillOpen {
		record.State, record.Entries = metapb.LedgerState_LEDGER_STATE_CLOSED, entries
	}
	s.write(metastore.Put(metastore.LedgerKey(siteLedger), record))
}

var payload = []byte("the payload")

func (s *site) store(first, end int64, ids ...string) {
	var entries []ledger.Entry
	for id := first; id < end; id++ {
		e := ledger.Entry{Ledger: siteLedger, ID: id, LastConfirmed: first - 1, LedgerBytes: (id + 1) * int64(len(payload)), Data: payload}
		e.Seal()
		entries = append(entries, e)
	}
	for _, id := range ids {
		added := make(chan error, 1)
		s.Bookie(id).Add(entries, ledger.ForMessages, func(err error) { added <- err })
		testkit.Must(s, testkit.Receive(s, "an add", added))
	}
}

func (s *site) rounds(count int) (wait time.Duration) {
	for range count {
		wait, _ = s.leader.round(s.Context())
	}
	return wait
}

func (s *site) status() Status {
	status, err := s.leader.Status(s.Context())
	testkit.Must(s, err)
	return status
}

func (s *site) wantNotRetired(id string) {
	s.Helper()
	status := s.status()
	if b := status.Bookies[slices.IndexFunc(status.Bookies, func(b BookieStatus) bool { return b.ID == id })]; b.Retired {
		s.Errorf("bookie %s has the only copy of confirmed entries, and is retired; %d ledgers name it, and %d losses are listed", id, b.Ledgers, len(status.Losses))
	}
}

func (s *site) recover() (ledger.Ledger, error) {
	l := loop.NewSerial(s.Context())
	return loop.Await(s.Context(), l, func(done func(ledger.Ledger, error)) { s.leader.config.Ledgers.Recover(l, siteLedger, done) })
}

func (s *site) acceptLoss() ([]Gap, error) {
	topic, err := names.ParseTopic(siteTopic)
	testkit.Must(s, err)
	return s.leader.AcceptLoss(s.Context(), topic)
}

// wantAWayToClose checks that recovery succeeds, or that an operator is told and can end the wait.
func (s *site) wantAWayToClose() {
	s.Helper()
	_, stuck := s.recover()
	if stuck == nil {
		return
	}
	if len(s.status().Losses) == 0 {
		s.Errorf("no loss is listed, and yet: %v", stuck)
	}
	_, err := s.acceptLoss()
	testkit.Must(s, err)
	if _, err := s.recover(); err != nil {
		s.Error("accepting the loss leaves the ledger open")
	}
}

func TestALeavingBookieThatRestartsIsWaitedFor(t *testing.T) {
	s := newSite(t, "a", "b", "c", "x")
	s.record(10, 3, 2, "a", "b", "x")
	s.store(0, 9, "a", "b", "x")
	s.store(9, 10, "a", "x")
	testkit.Must(t, s.leader.Decommission(t.Context(), "x", false))
	s.setAway(true, "a", "x") // The first has lost its disk, and the second is restarting.
	s.rounds(4)
	s.wantNotRetired("x")
}

func TestABookieThatIsSilentFromTheStartIsWaitedForOnlyIfItIsNeeded(t *testing.T) {
	for holder, wantRetired := range map[string]bool{"x": false, "a": true} {
		s := newSite(t, "a", "b", "c", "x")
		s.record(10, 1, 1, holder)
		s.store(0, 10, holder)
		s.setAway(true, "x")
		testkit.Must(t, s.leader.Decommission(t.Context(), "x", false))
		s.rounds(4)
		if b := s.status().Bookies[slices.Index(s.ids, "x")]; b.Retired != wantRetired {
			t.Errorf("with the only copy on %s: %+v", holder, b)
		}
	}
}

// newSiteThatNeedsX has a closed ledger whose last 4 entries are only on x, which is leaving and away.
func newSiteThatNeedsX(t *testing.T) *site {
	s := newSite(t, "a", "b", "c", "x")
	s.record(10, 2, 1, "a", "x")
	s.store(0, 6, "a")
	s.store(0, 10, "x")
	s.setAway(true, "x")
	testkit.Must(t, s.leader.Decommission(t.Context(), "x", false))
	return s
}

func TestALeavingBookieThatRestartsWithTheOnlyCopyStaysInTheRecord(t *testing.T) {
	s := newSiteThatNeedsX(t)
	s.rounds(4)
	if b := s.status().Bookies[slices.Index(s.ids, "x")]; b.Ledgers != 1 || b.Retired {
		t.Errorf("readers would not find what only it has: %+v", b)
	}
}

func TestALossIsNotAcceptedWhileABookieThatWasReplacedIsStarting(t *testing.T) {
	s := newSiteThatNeedsX(t)
	s.leader.config.After = 0
	s.rounds(4)
	if b := s.status().Bookies[slices.Index(s.ids, "x")]; b.Ledgers != 0 || b.Retired {
		t.Fatalf("once it is overdue, its share should have moved, and it should be waited for: %+v", b)
	}

	s.hung = "x"
	if gaps, err := s.acceptLoss(); err == nil || !strings.Contains(err.Error(), "bookie x at x:1 is running") {
		t.Errorf("gave up %+v: %v", gaps, err)
	}

	s.setAway(false, "x")
	s.rounds(6)
	s.setAway(true, "a", "x")
	if status := s.status(); !status.Bookies[slices.Index(s.ids, "x")].Retired || len(status.Losses)+len(status.Gaps) != 0 {
		t.Errorf("once it has come back and been emptied: %+v", status)
	}
}

func TestABookieThatIsGivenUpWhileItRunsIsWaitedForUntilItStops(t *testing.T) {
	s := newSiteThatNeedsX(t)
	s.hung = "x"
	testkit.Must(t, s.leader.Decommission(t.Context(), "x", true))
	s.rounds(4)
	if b := s.status().Bookies[slices.Index(s.ids, "x")]; b.Retired || !strings.Contains(b.Waiting, "stop it to give them up") {
		t.Errorf("while it runs: %+v", b)
	}
	s.hung = ""
	s.rounds(4)
	if status := s.status(); !status.Bookies[slices.Index(s.ids, "x")].Retired || len(status.Losses) != 1 {
		t.Errorf("once it has stopped: %+v", status)
	}
}

func TestABookieThatWasGivenUpAndComesBackIsEmptiedFirst(t *testing.T) {
	s := newSite(t, "a", "b", "c", "x")
	s.record(10, 1, 1, "x")
	s.store(0, 10, "x")
	s.setAway(true, "x")
	testkit.Must(t, s.leader.Decommission(t.Context(), "x", true))
	s.rounds(4)
	s.setAway(false, "x")
	s.wantNotRetired("x")

	// It restarts before anything can be copied, and is not given up a second time.
	s.setAway(true, "a", "b", "c")
	s.rounds(1)
	s.setAway(false, "a", "b", "c")
	s.setAway(true, "x")
	s.rounds(4)
	s.wantNotRetired("x")

	s.setAway(false, "x")
	s.rounds(6)
	s.setAway(true, "x")
	if status := s.status(); !status.Bookies[slices.Index(s.ids, "x")].Retired || len(status.Losses) != 0 {
		t.Errorf("once it has been emptied: %+v", status)
	}
}

func TestAskingAgainGivesUpASilentBookieOnlyIfItSaysSo(t *testing.T) {
	s := newSite(t, "a", "b", "c", "x")
	s.record(10, 1, 1, "x")
	s.store(0, 10, "x")
	testkit.Must(t, s.leader.Decommission(t.Context(), "x", false))
	s.setAway(true, "x")
	testkit.Must(t, s.leader.Decommission(t.Context(), "x", false))
	s.rounds(4)
	s.wantNotRetired("x")
	testkit.Must(t, s.leader.Decommission(t.Context(), "x", true))
	s.rounds(4)
	if status := s.status(); !status.Bookies[slices.Index(s.ids, "x")].Retired || len(status.Losses) != 1 {
		t.Errorf("once it is given up: %+v", status)
	}
}

func TestALeavingBookieIsNeededForALedgerThatCannotBeClosedYet(t *testing.T) {
	s := newSite(t, "a", "b", "c", "x")
	s.record(stillOpen, 3, 2, "a", "b", "x")
	s.store(0, 10, "a", "b", "x")
	testkit.Must(t, s.leader.Decommission(t.Context(), "x", false))
	s.setAway(true, "a", "b")
	s.rounds(4)
	s.wantNotRetired("x")
}

// A restored etcd names the bookies that a ledger was on when the backup was made.
func TestALeavingBookieIsNeededForALedgerThatDoesNotNameIt(t *testing.T) {
	s := newSite(t, "a", "b", "x")
	s.record(10, 1, 1, "a")
	s.store(0, 10, "x")
	s.setAway(true, "a")
	testkit.Must(t, s.leader.Decommission(t.Context(), "x", false))
	s.rounds(4)
	s.wantNotRetired("x")
}

func TestRecoveryWaitsForALeavingBookieThatRestarts(t *testing.T) {
	s := newSite(t, "a", "b", "c", "x")
	s.record(stillOpen, 3, 2, "a", "b", "x")
	s.store(0, 9, "a", "b", "x")
	s.store(9, 10, "a", "x")
	testkit.Must(t, s.leader.Decommission(t.Context(), "x", false))
	s.setAway(true, "x")
	s.crash("a", func(log []byte) []byte {
		log[bytes.LastIndex(log, payload)] ^= 1
		return log
	})
	if closed, err := s.recover(); err == nil && closed.Entries() < 10 {
		t.Errorf("10 entries were confirmed, and the ledger is closed at %d", closed.Entries())
	}
}

func TestALedgerThatWaitsForADeadBookieAfterAPowerCutIsReported(t *testing.T) {
	s := newSite(t, "a", "b", "c")
	s.leader.config.After = 0
	s.record(stillOpen, 3, 2, "a", "b", "c")
	s.store(0, 10, "a", "b", "c")
	s.setAway(true, "c")
	s.crash("a", func(log []byte) []byte { return append(log, "unfinished"...) })
	s.rounds(4)
	s.wantAWayToClose()
}

func TestARestoredOpenLedgerThatHasMovedSinceCanBeClosed(t *testing.T) {
	s := newSite(t, "a", "b", "c", "d", "e")
	s.record(10, 3, 2, "a", "d", "e")
	s.store(0, 10, "a", "b", "c", "d", "e")
	s.rounds(1) // b and c shed it.
	s.record(stillOpen, 3, 2, "a", "b", "c")
	s.write(metastore.RestartLedgerIDs(101, time.Now()))
	s.rounds(4)
	s.wantAWayToClose()
}

func TestEntriesThatARestoredEtcdDoesNotKnowAreNotShed(t *testing.T) {
	s := newSite(t, "a", "b", "c", "d")
	s.record(stillOpen, 2, 2, "a", "b")
	s.store(0, 5, "a", "b")
	s.store(5, 10, "c", "d") // The writer moved here after the backup was made.
	s.write(metastore.RestartLedgerIDs(101, time.Now()))
	_, err := s.recover()
	testkit.Must(t, err)
	s.rounds(2)
	if !slices.ContainsFunc(s.ids, func(id string) bool {
		_, err := ledger.Fetch(t.Context(), s.Bookie(id), ledger.ReadRequest{Ledger: siteLedger, First: 9, Last: 9})
		return err == nil
	}) {
		status := s.status()
		t.Errorf("confirmed entries were deleted without a release; the status has losses %v, gaps %v and forgotten %v", status.Losses, status.Gaps, status.Forgotten)
	}
}

// hooked calls a function once it has given an inventory.
type hooked struct {
	*bookie.Bookie
	after func()
}

func (h hooked) Inventory(ctx context.Context, from entry.LedgerID) (ledger.Inventory, error) {
	defer h.after()
	return h.Bookie.Inventory(ctx, from)
}

func TestAcceptingALossGivesUpNoMoreThanWasFoundLost(t *testing.T) {
	s := newSite(t, "a")
	s.record(10, 1, 1, "a")
	s.store(0, 9, "a")
	s.bookies["a"] = hooked{s.bookies["a"].(*bookie.Bookie), func() { s.setAway(true, "a") }}
	if gaps, _ := s.acceptLoss(); len(gaps) > 0 && gaps[0].Entries != 1 {
		t.Errorf("one entry was lost, and %v are given up", gaps[0].Spans)
	}
}

// listing has nothing but an inventory.
type listing struct {
	ledger.Unreachable
	holding ledger.Holding
}

func (l listing) Inventory(context.Context, entry.LedgerID) (ledger.Inventory, error) {
	return ledger.Inventory{Holdings: []ledger.Holding{l.holding}}, nil
}

func TestAStripeOfAFullLedgerCanBeGivenUp(t *testing.T) {
	const full = 1_000_000
	s := newSite(t, "a", "b", "c")
	s.record(full, 2, 2, "a", "b", "c")
	ledgers, err := s.leader.listLedgers(t.Context())
	testkit.Must(t, err)
	s.bookies["a"] = listing{holding: ledger.Holding{Ledger: siteLedger, Entries: ledgers[0].Shares(full)[0].Entries, End: full, Bytes: full}}
	s.setAway(true, "b", "c")
	_, err = s.acceptLoss()
	testkit.Must(t, err)
}

func TestALedgerThatNeedsAnOperatorLetsRepairRest(t *testing.T) {
	s := newSite(t, "a")
	s.record(stillOpen, 1, 1, "a")
	s.store(0, 5, "a")
	s.store(5, 10, "a")
	s.crash("a", func(log []byte) []byte {
		log[bytes.Index(log, payload)-10] ^= 1
		return log
	})
	if losses := s.status().Losses; len(losses) != 1 || !losses[0].EndUnknown {
		t.Fatalf("the losses are %+v", losses)
	}
	s.leader.config.After = 0
	testkit.Eventually(t, "recovery has been tried", func() bool { s.rounds(1); return !s.leader.closing.isExpectant() })
	if wait := s.rounds(1); wait < retryAfter {
		t.Errorf("every ledger is surveyed again after %v", wait)
	}
}

func TestTwoLeadersAtOnceLeaveEveryCopyThatTheRecordNames(t *testing.T) {
	s := newSite(t, "a", "b", "c", "d", "x")
	s.record(2000, 2, 2, "a", "x")
	for first := int64(0); first < 2000; first += 500 {
		s.store(first, first+500, "a", "x")
	}
	for _, leaving := range []string{"x", "a", "b"} {
		testkit.Must(t, s.leader.Decommission(t.Context(), leaving, false))
		var leaders sync.WaitGroup
		for range 2 {
			l := newLeader(&Repair{config: s.leader.config, metrics: newMetrics(nil), surveying: make(chan struct{}, 1), wake: make(chan struct{}, 1)})
			leaders.Go(func() {
				for range 6 {
					l.round(t.Context())
				}
			})
		}
		leaders.Wait()
		s.rounds(4)
		status := s.status()
		if b := status.Bookies[slices.Index(s.ids, leaving)]; status.UnderReplicated+len(status.Losses) > 0 || !b.Retired || b.HeldBytes > 0 {
			t.Fatalf("after %s has left: %+v", leaving, status)
		}
	}
}

func TestEachBookieIsGivenNoMoreThanTheRate(t *testing.T) {
	s := newSite(t, "a", "b")
	s.leader.config.Rate = 1 << 20
	s.record(5000, 2, 2, "a", "b")
	for first := int64(0); first < 5000; first += 1000 {
		s.store(first, first+1000, "a")
	}
	began := time.Now()
	s.rounds(1)
	status := s.status()
	// The first chunk waits for nothing.
	if least := time.Duration(status.Bookies[1].HeldBytes-minChunkBytes) * time.Second >> 20; status.UnderReplicated > 0 || time.Since(began) < least {
		t.Errorf("it took %v, and should take %v: %+v", time.Since(began), least, status)
	}
}

func BenchmarkExaminingAStripedLedger(b *testing.B) {
	const full = 1_000_000
	l, err := ledger.Of(1, metastore.Stored[metapb.Ledger]{Record: &metapb.Ledger{
		State: metapb.LedgerState_LEDGER_STATE_CLOSED, WriteQuorum: 3, AckQuorum: 2, Entries: full, Fragments: []*metapb.Fragment{{Bookies: []string{"a", "b", "c", "d", "e"}}},
	}})
	testkit.Must(b, err)
	holdings := map[string]ledger.Holding{}
	for _, s := range l.Shares(full) {
		holdings[s.Bookie] = ledger.Holding{Entries: s.Entries}
	}
	for b.Loop() {
		examine(l, full, holdings, nil)
	}
}
