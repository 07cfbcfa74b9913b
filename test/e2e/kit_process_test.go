package e2e

import (
	"cmp"
	"context"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
)

// process is a server of any role, which can be restarted.
type process struct {
	t        *testing.T
	lifetime context.Context // Outlasts the test's clients, restarts included.
	args     func() []string
	program  string // If not varve.
	log      *testkit.Log
	stdout   *testkit.Log
	running  *exec.Cmd
	exited   chan error
}

func newProcess(t *testing.T, args func() []string) *process {
	lifetime, cancel := context.WithTimeout(context.Background(), processLifetime)
	t.Cleanup(cancel)
	p := &process{t: t, lifetime: lifetime, args: args, log: testkit.NewLog(t)}
	t.Cleanup(func() {
		if p.running != nil {
			p.kill()
		}
		if text := p.log.String(); strings.Contains(text, "DATA RACE") || strings.Contains(text, "panic") {
			t.Error("the server raced or panicked")
		}
	})
	return p
}

func (p *process) launch() {
	p.t.Helper()
	running, exited := commandWithin(p.lifetime, p.args()...), make(chan error, 1)
	running.Path = cmp.Or(p.program, running.Path)
	p.running, p.exited, p.stdout = running, exited, &testkit.Log{}
	running.Stdout, running.Stderr = p.stdout, p.log
	testkit.Must(p.t, running.Start())
	go func() { exited <- running.Wait() }()
}

func (p *process) awaitBanner(pattern *regexp.Regexp) (match []string) {
	p.t.Helper()
	testkit.Eventually(p.t, "the server is ready", func() bool {
		if len(p.exited) > 0 {
			p.t.Fatal("the server exited")
		}
		match = pattern.FindStringSubmatch(p.stdout.String())
		return match != nil
	})
	return match
}

var readyPattern = regexp.MustCompile(`is ready`)

func (p *process) restart() {
	p.t.Helper()
	p.launch()
	p.awaitBanner(readyPattern)
}

func (p *process) signal(signal syscall.Signal) { testkit.Must(p.t, p.running.Process.Signal(signal)) }

// freeze waits for every thread, since on a busy machine some run on for a while after the signal.
func (p *process) freeze() {
	p.t.Helper()
	p.signal(syscall.SIGSTOP)
	testkit.Eventually(p.t, "it has stopped", func() bool {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(p.running.Process.Pid, &status, syscall.WUNTRACED|syscall.WNOHANG, nil)
		return pid > 0 && !status.Exited() && !status.Signaled()
	})
}

func (p *process) kill() {
	_ = p.running.Process.Kill() // It may have exited by itself.
	_ = testkit.Receive(p.t, "the server to die", p.exited)
	p.running = nil
}

func (p *process) stop() {
	p.t.Helper()
	p.signal(syscall.SIGTERM)
	err := testkit.Receive(p.t, "the server to stop", p.exited)
	p.running = nil
	testkit.Must(p.t, err)
}

func (p *process) wantFailure(parts ...string) {
	p.t.Helper()
	if err := testkit.Receive(p.t, "it to exit", p.exited); err == nil {
		p.t.Fatal("it exits with 0")
	}
	p.running = nil
	wantParts(p.t, p.log.String(), parts...)
}
