package e2e

import (
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
)

func buildLaterRelease(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "varve")
	build := exec.Command("go", "build", "-race="+strconv.FormatBool(*raceDetector), "-ldflags", "-w -X github.com/varve-io/varve/metastore.newestFormat=2", "-o", path, "../../cmd/varve")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return path
}

func (p *process) switchTo(program string) {
	p.t.Helper()
	p.stop()
	p.program = program
	p.restart()
}

func TestAnyNodeRollsBackUntilTheClusterIsFinalized(t *testing.T) {
	c, later := startCluster(t, 1, "--lease", "2s"), buildLaterRelease(t)
	first, second, lastBookie := c.brokers[0], c.brokers[1], c.bookies[2]
	wantParts(t, first.cli("", "cluster", "finalize"), "uses format version 1, and no node knows a newer one")
	first.cli("before\n", "produce", "t")

	for _, p := range []*process{c.bookies[0].process, c.bookies[1].process, first.process, second.process} {
		p.switchTo(later)
	}
	first.cli("upgraded\n", "produce", "t")
	lastBookie.stop()
	wantParts(t, first.cli("", "cluster", "finalize", "--dry-run"), "Is refused", lastBookie.address)
	first.tryCLI("", "cluster", "finalize").wantRefusal(t, "not every node has been upgraded", lastBookie.address)

	lastBookie.program = later
	lastBookie.restart()
	second.switchTo("")
	second.cli("rolled back\n", "produce", "t")
	second.tryCLI("", "cluster", "finalize").wantRefusal(t, second.http)
	wantSame(t, first.metric("varve_cluster_format_version"), 1)

	// A broker that is frozen loses its lease, and no longer counts.
	second.freeze()
	testkit.Eventually(t, "it is finalized", func() bool { return first.tryCLI("", "cluster", "finalize").exitCode == 0 })
	first.awaitMetric("varve_cluster_format_version", 2)
	second.signal(syscall.SIGCONT)
	second.wantFailure("the cluster uses format version 2, and this binary knows 1 to 1")

	lastBookie.stop()
	lastBookie.program = ""
	for _, p := range []*process{lastBookie.process, second.process} {
		p.log = testkit.NewLog(t)
		p.launch()
		p.wantFailure("the cluster uses format version 2")
	}
	lastBookie.program = later
	lastBookie.restart()
	wantText(t, first.cli("", "consume", "t", "--from", "earliest", "--exit-at-end"), "before\nupgraded\nrolled back\n")

	s := startAnother(t)
	s.cli("alone\n", "produce", "t")
	for _, program := range []string{later, "", later} {
		s.stop()
		s.program = program
		s.start()
		wantText(t, s.cli("", "consume", "t", "--from", "earliest", "--exit-at-end"), "alone\n")
	}
	wantParts(t, s.cli("", "cluster", "finalize", "--dry-run"), "from 1 to 2, for good")
	wantParts(t, s.cli("", "cluster", "finalize"), "now uses format version 2")
	s.stop()
	run(t, command(t, s.args()...), "").wantRefusal(t, "the cluster uses format version 2", "run a newer release")
}
