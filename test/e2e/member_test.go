package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
)

// memberProcess is a varve metastore whose flags may change between its starts.
type memberProcess struct {
	*process
	dir, listen, peer, members string
}

func newMemberProcess(t *testing.T) *memberProcess {
	m := &memberProcess{dir: t.TempDir(), listen: freeAddress(t), peer: freeAddress(t)}
	m.members = m.peer
	m.process = newProcess(t, func() []string {
		return []string{"metastore", "--data-dir", m.dir, "--listen-addr", m.listen, "--peer-addr", m.peer, "--members", m.members}
	})
	return m
}

func (m *memberProcess) wipe() {
	m.kill()
	testkit.Must(m.t, os.RemoveAll(m.dir))
}

func (m *memberProcess) wantRefusalToStart(parts ...string) {
	m.t.Helper()
	run(m.t, command(m.t, append(m.args(), "--log-level", "error")...), "").wantRefusal(m.t, parts...)
}

func (m *memberProcess) member(args ...string) outcome {
	m.t.Helper()
	return run(m.t, command(m.t, append([]string{"metastore", "member", "--etcd", m.listen}, args...)...), "")
}

// startAsTold takes what add or replace printed.
func (m *memberProcess) startAsTold(told outcome) {
	m.t.Helper()
	_, flag, found := strings.Cut(told.stdout, m.peer+" --members ")
	if !found {
		m.t.Fatalf("%+v", told)
	}
	m.members = strings.Fields(flag)[0]
	m.restart()
}

func TestAMemberOfEtcdThatLostItsDataIsReplaced(t *testing.T) {
	inParallel(t)
	a, b, c := newMemberProcess(t), newMemberProcess(t), newMemberProcess(t)
	for _, m := range []*memberProcess{a, b, c} {
		m.members = strings.Join([]string{a.peer, b.peer, c.peer}, ",")
		m.launch()
	}
	broker := (&cluster{t: t, etcd: []string{a.listen, b.listen, c.listen}}).newBroker()
	broker.restart()
	broker.cli("", "tenant", "create", "kept")
	c.awaitBanner(readyPattern)
	a.member("replace", c.peer).wantRefusal(t, "is running")
	a.member("remove", "127.0.0.1").wantRefusal(t, "names 3 members", b.peer)

	c.wipe()
	fix := "varve metastore member replace " + c.peer
	broker.awaitStatus(fix)
	wantParts(t, a.member("list").stdout, "down", "At work: ", " of 3.")
	// Without the others' addresses it cannot ask them, but they call it.
	for _, c.members = range []string{a.members, c.peer} {
		c.wantRefusalToStart(fix)
	}
	a.member("remove", b.peer, "--dry-run").wantRefusal(t, "no majority")
	wantParts(t, a.member("remove", c.peer, "--dry-run").stdout, "Leaves 2 of 2 members at work, of which 0 may fail")
	a.member("remove", b.peer).wantRefusal(t, "no majority")

	c.startAsTold(a.member("replace", c.peer))
	a.kill()
	testkit.Eventually(t, "the new member makes a majority", func() bool { return broker.tryCLI("", "tenant", "create", "later").exitCode == 0 })
	wantParts(t, broker.cli("", "tenant", "list"), "kept", "later")
	_, status := broker.request("GET", "/varve/metastore", "")
	wantParts(t, status, `"quotaBytes":2147483648`, `"answers":false`, "member replace "+a.peer)

	// Two that are wiped do not start afresh without the one that is down.
	for _, m := range []*memberProcess{b, c} {
		m.wipe()
	}
	for _, m := range []*memberProcess{b, c} {
		m.launch()
		m.log.Await(t, "has been here before")
	}
	a.launch()
	for _, m := range []*memberProcess{b, c} {
		testkit.Eventually(t, "it refuses", func() bool { return len(m.exited) > 0 })
		wantParts(t, m.log.String(), "its data is lost")
	}
}
