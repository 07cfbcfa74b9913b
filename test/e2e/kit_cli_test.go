package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/cli/contexts"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/s3test"
)

func command(t *testing.T, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), processLifetime)
	t.Cleanup(cancel)
	return commandWithin(ctx, args...)
}

func commandWithin(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, varvePath, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "VARVE_") || strings.HasPrefix(pair, "AWS_") })
	cmd.Env = append(cmd.Env, contexts.PathVariable+"="+os.Getenv(contexts.PathVariable))
	// No mistake in a test can send a request beyond loopback, or with real credentials.
	cmd.Env = append(cmd.Env, "AWS_ENDPOINT_URL=http://127.0.0.1:1", "AWS_ACCESS_KEY_ID="+s3test.AccessKey, "AWS_SECRET_ACCESS_KEY="+s3test.SecretKey)
	return cmd
}

type outcome struct {
	stdout, stderr string
	exitCode       int
}

func run(t *testing.T, cmd *exec.Cmd, stdin string) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); err != nil && cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// wantRefusal checks for one clear line and a failing exit.
func (o outcome) wantRefusal(t *testing.T, parts ...string) {
	t.Helper()
	if o.exitCode <= 0 || strings.Count(o.stderr, "\n") != 1 {
		t.Fatalf("exit code %d, and on stderr:\n%s", o.exitCode, o.stderr)
	}
	testkit.WantError(t, errors.New(o.stderr), parts...)
}

// varve runs a command that must succeed, and returns what it printed.
func varve(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	result := tryVarve(t, stdin, args...)
	if result.exitCode != 0 || result.stderr != "" {
		t.Fatalf("varve %v: exit code %d: %s", args, result.exitCode, result.stderr)
	}
	return result.stdout
}

func tryVarve(t *testing.T, stdin string, args ...string) outcome {
	t.Helper()
	return run(t, commandWithin(testkit.Context(t), args...), stdin)
}

// cli runs a client command that must succeed, and returns what it printed.
func (s *server) cli(stdin string, args ...string) string {
	s.t.Helper()
	result := s.tryCLI(stdin, args...)
	if result.exitCode != 0 || result.stderr != "" {
		s.t.Fatalf("varve %v: exit code %d: %s", args, result.exitCode, result.stderr)
	}
	return result.stdout
}

func (s *server) cliLine(line string) string {
	s.t.Helper()
	return s.cli("", strings.Fields(line)...)
}

func (s *server) cliCommand(args ...string) *exec.Cmd {
	cmd := command(s.t, args...)
	cmd.Env = append(cmd.Env, "VARVE_URL="+s.url(), "VARVE_ADMIN_URL="+s.http)
	return cmd
}

func (s *server) tryCLI(stdin string, args ...string) outcome {
	s.t.Helper()
	return run(s.t, s.cliCommand(args...), stdin)
}

// succeed runs a command that may show progress.
func (s *server) succeed(args ...string) string {
	s.t.Helper()
	result := s.tryCLI("", args...)
	if result.exitCode != 0 {
		s.t.Fatalf("varve %v: exit code %d: %s%s", args, result.exitCode, result.stdout, result.stderr)
	}
	return result.stdout
}

// decoded is all of a topic, as `varve consume` prints it.
func (s *server) decoded(topic string, flags ...string) string {
	s.t.Helper()
	return s.cli("", append([]string{"consume", topic, "--from", "earliest", "--exit-at-end"}, flags...)...)
}

func (s *server) unload() { s.cli("", "topic", "unload", "t") }

func askReady(t *testing.T, address string, flags ...string) outcome {
	t.Helper()
	return run(t, command(t, append([]string{"ready", "--admin-url", address}, flags...)...), "")
}

func printedJSON[T any](t *testing.T, printed string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(printed), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, printed)
	}
	return value
}

// wantSteps runs each command line, and looks in its output for the texts that follow it.
func wantSteps(t *testing.T, run func(stdin string, args ...string) outcome, steps ...[]string) {
	t.Helper()
	for _, step := range steps {
		result := run("x\n", strings.Fields(step[0])...)
		if result.exitCode != 0 {
			t.Fatalf("varve %s: exit code %d: %s", step[0], result.exitCode, result.stderr)
		}
		wantParts(t, result.stdout, step[1:]...)
	}
}

// wantRefusals takes pairs of a command line and a part of its error.
func wantRefusals(t *testing.T, run func(stdin string, args ...string) outcome, exitCode int, refusals ...[2]string) {
	t.Helper()
	for _, refusal := range refusals {
		result := run("x\n", strings.Fields(refusal[0])...)
		wantSame(t, fmt.Sprint(refusal[0], ": ", result.exitCode), fmt.Sprint(refusal[0], ": ", exitCode))
		result.wantRefusal(t, refusal[1])
	}
}

// attached is a client command that goes on until the server refuses it.
type attached struct {
	t      *testing.T
	cmd    *exec.Cmd
	input  io.Writer
	stderr *testkit.Log
}

func attach(t *testing.T, cmd *exec.Cmd) attached {
	input, err := cmd.StdinPipe()
	testkit.Must(t, err)
	a := attached{t, cmd, input, &testkit.Log{}}
	cmd.Stderr = a.stderr
	testkit.Must(t, cmd.Start())
	return a
}

func (a attached) wantRefusal(parts ...string) {
	a.t.Helper()
	exited := make(chan error, 1)
	go func() { exited <- a.cmd.Wait() }()
	_ = testkit.Receive(a.t, "the command to give up", exited) // The exit code says more.
	outcome{stderr: a.stderr.String(), exitCode: a.cmd.ProcessState.ExitCode()}.wantRefusal(a.t, parts...)
}

// produceUntilWarned keeps the input open, since the command does not wait for a slow admin address.
func (s *server) produceUntilWarned(topic string) string {
	s.t.Helper()
	producer, stderr := s.cliCommand("produce", topic), &testkit.Log{}
	input, err := producer.StdinPipe()
	testkit.Must(s.t, err)
	producer.Stderr = stderr
	testkit.Must(s.t, producer.Start())
	_, err = io.WriteString(input, "x\n")
	testkit.Must(s.t, err)
	testkit.Eventually(s.t, "it warns", func() bool { return stderr.String() != "" })
	testkit.Must(s.t, input.Close())
	testkit.Must(s.t, producer.Wait())
	wantSame(s.t, strings.Count(stderr.String(), "\n"), 1)
	return stderr.String()
}

func wantPrivate(t *testing.T, path string) {
	t.Helper()
	info, err := os.Stat(path)
	testkit.Must(t, err)
	wantSame(t, info.Mode().Perm(), 0o600)
}

// proxiedBy puts a handler in front of the server's HTTP port. It passes on what that has not answered.
func (s *server) proxiedBy(answers func(http.ResponseWriter, *http.Request) bool) (address string) {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.http})
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !answers(w, r) {
			proxy.ServeHTTP(w, r)
		}
	}))
	s.t.Cleanup(front.Close)
	return front.Listener.Addr().String()
}

// lacksRoutes answers as a server that has no routes under a prefix.
func lacksRoutes(w http.ResponseWriter, r *http.Request, prefix string) bool {
	if strings.HasPrefix(r.URL.Path, prefix) {
		http.NotFound(w, r)
	}
	return strings.HasPrefix(r.URL.Path, prefix)
}

// listenSilently takes connections, and says nothing.
func listenSilently(t *testing.T) (address string, reached <-chan net.Conn) {
	listener, err := net.Listen("tcp", anyPort)
	testkit.Must(t, err)
	sockets := make(chan net.Conn, 100)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			sockets <- socket
		}
	}()
	return listener.Addr().String(), sockets
}
