package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func TestStandaloneIsBackedUpUnderLoadAndRestored(t *testing.T) {
	s := startServer(t, "--ledger-max-entries", "20")
	s.cli(lines(0, 10), "produce", "quiet")
	s.cli("", "consume", "quiet", "-s", "half", "--from", "earliest", "-n", "5")
	l, file := startLoad(t, s.client()), filepath.Join(t.TempDir(), "backup")
	l.awaitProgress()
	confirmed := l.confirmedCount.Load()
	wantParts(t, s.cli("", "backup", file), "Saved the messages and metadata of cluster standalone")
	l.awaitProgress()
	l.finish(s.client())
	last := pulsartest.Publish(t, s.client().Producer(unbatched("t")), "lost")[0]
	wantSame(t, surely(os.Stat(file))(t).Mode().Perm(), 0o600)
	s.tryCLI("", "backup", file).wantRefusal(t, "never overwritten")
	s.tryCLI("", "restore", file, "--data-dir", s.dir).wantRefusal(t, "locked by another server")
	metadata := s.cli("", "backup", "-", "--metadata-only")
	s.kill()
	s.tryCLI("", "restore", file, "--data-dir", s.dir).wantRefusal(t, "is not empty")
	s.tryCLI(metadata, "restore", "-", "--data-dir", s.dir).wantRefusal(t, "move it away")

	s.dir = t.TempDir()
	whole := string(surely(os.ReadFile(file))(t))
	s.tryCLI(metadata, "restore", "-", "--data-dir", s.dir).wantRefusal(t, "only metadata")
	s.tryCLI(whole[:len(whole)-100], "restore", "-", "--data-dir", s.dir).wantRefusal(t, "cut short")
	s.tryCLI(strings.Replace(whole, "quiet", "quite", 1), "backup", "check", "-").wantRefusal(t, "damaged")

	// This one is killed while it waits for the rest.
	interrupted := s.cliCommand("restore", "-", "--data-dir", s.dir)
	input := surely(interrupted.StdinPipe())(t)
	testkit.Must(t, interrupted.Start())
	surely(input.Write([]byte(whole[:len(whole)-100])))(t)
	testkit.Eventually(t, "it has begun", func() bool { return len(surely(filepath.Glob(s.dir+"/*/bookie/log/*"))(t)) > 0 })
	testkit.Must(t, interrupted.Process.Kill())
	_ = interrupted.Wait()
	run(t, command(t, s.args()...), "").wantRefusal(t, "run `varve restore` again")

	wantParts(t, s.cli("", "restore", file, "--data-dir", s.dir), "Restored the messages and metadata")
	s.start()
	wantText(t, s.cli("", "consume", "quiet", "-s", "half", "-n", "5"), lines(5, 10))
	restored := s.client().ReadAll("t")
	for n, message := range restored {
		wantSame(t, numberOf(message), n)
	}
	next := pulsartest.Publish(t, s.client().Producer(unbatched("t")), "new")[0]
	if len(restored) < int(confirmed) || len(restored) >= int(l.confirmedCount.Load()) || next.LedgerID() <= last.LedgerID() {
		t.Fatalf("%d messages are restored of %d confirmed by then; ledger %d follows %d", len(restored), confirmed, next.LedgerID(), last.LedgerID())
	}
	s.awaitStatus("Healthy.")
}

func TestARestoredClusterReplicatesInANewEra(t *testing.T) {
	a, b := startLinked(t)
	a.publish("t", "before")
	settle("t", a)
	saved := a.cli("", "backup", "-")
	a.publish("t", "lost here", "this too")
	settle("t", a)
	a.kill()

	a.dir = t.TempDir()
	a.cli(saved, "restore", "-", "--data-dir", a.dir)
	a.start()
	a.publish("t", "after")
	a.cli("", "subscription", "create", "t", "billing", "--from", "earliest")
	a.cli("", "subscription", "replicate", "t", "billing")
	settle("t", a)
	// What had been sent, and not yet saved as sent, comes twice.
	got := slices.DeleteFunc(b.client().ReadAll("t")[1:], func(m pulsar.Message) bool { return string(m.Payload()) == "before" })
	pulsartest.WantPayloads(t, got, "lost here", "this too", "after")
	testkit.Eventually(t, "the subscription has arrived", func() bool { return strings.Contains(b.cli("", "subscription", "list", "t"), "billing") })
	wantText(t, b.cli("", "consume", "t", "-s", "billing", "-n", "1"), "before\n")
}
