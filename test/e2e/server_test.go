package e2e

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/cli/contexts"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
	"github.com/varve-io/varve/internal/testkit/s3test"
)

const (
	processLifetime = 10 * time.Minute
	anyPort         = "127.0.0.1:0"
)

var (
	varvePath    string
	raceDetector = flag.Bool("race-server", false, "build the server with the race detector")
)

func TestMain(m *testing.M) {
	flag.Parse()
	dir, err := os.MkdirTemp("", "varve-e2e")
	if err != nil {
		panic(err)
	}
	varvePath = filepath.Join(dir, "varve")
	build := exec.Command("go", "build", "-race="+strconv.FormatBool(*raceDetector), "-o", varvePath, "../../cmd/varve")
	build.Stderr = os.Stderr
	code := 1
	if build.Run() == nil {
		// Every child has this, the shells too, so none sees the contexts of whoever runs the tests.
		if err := os.Setenv(contexts.PathVariable, filepath.Join(dir, "no-contexts.yaml")); err != nil {
			panic(err)
		}
		code = m.Run()
	}
	s3test.Stop()
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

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

// server is a standalone server or a broker. It keeps its Pulsar address when it is restarted.
type server struct {
	*process
	dir                string
	pulsar, http, grpc string
	suggestion         string // The line that the banner says to try.
}

var bannerPattern = regexp.MustCompile(`Pulsar +pulsar://(\S+)\s+HTTP +http://(\S+)\s+gRPC +(\S+)\n[^$]*Try it:\s+(.*)\n`)

func startServer(t *testing.T, flags ...string) *server {
	inParallel(t)
	return startAnother(t, flags...)
}

var parallel sync.Map

// inParallel is t.Parallel, for a test that may have called it this way before.
func inParallel(t *testing.T) {
	if _, called := parallel.LoadOrStore(t, nil); !called {
		t.Parallel()
	}
}

func startAnother(t *testing.T, flags ...string) *server {
	s := newServer(t, flags...)
	s.start()
	return s
}

func newServer(t *testing.T, flags ...string) *server {
	s := &server{dir: t.TempDir(), pulsar: freeAddress(t)}
	s.process = newProcess(t, func() []string {
		return append([]string{"standalone", "--data-dir", s.dir, "--pulsar-addr", s.pulsar, "--http-addr", anyPort, "--grpc-addr", anyPort}, flags...)
	})
	return s
}

func (s *server) start() {
	s.t.Helper()
	s.launch()
	banner := s.awaitBanner(bannerPattern)
	s.pulsar, s.http, s.grpc, s.suggestion = banner[1], banner[2], banner[3], banner[4]
}

func (s *server) killAndRestart() {
	s.kill()
	s.start()
}

func (s *server) url() string { return "pulsar://" + s.pulsar }

func (s *server) client() pulsartest.Client {
	return pulsartest.Connect(s.t, pulsar.ClientOptions{URL: s.url()})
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

func (s *server) cliCommand(args ...string) *exec.Cmd {
	cmd := command(s.t, args...)
	cmd.Env = append(cmd.Env, "VARVE_URL="+s.url(), "VARVE_ADMIN_URL="+s.http)
	return cmd
}

func (s *server) tryCLI(stdin string, args ...string) outcome {
	s.t.Helper()
	return run(s.t, s.cliCommand(args...), stdin)
}

func (s *server) request(method, path, body string) (status int, reply string) {
	s.t.Helper()
	request, err := http.NewRequestWithContext(testkit.Context(s.t), method, "http://"+s.http+path, strings.NewReader(body))
	testkit.Must(s.t, err)
	response, err := http.DefaultClient.Do(request)
	testkit.Must(s.t, err)
	text, err := io.ReadAll(response.Body)
	testkit.Must(s.t, errors.Join(err, response.Body.Close()))
	return response.StatusCode, strings.TrimSpace(string(text))
}

func (s *server) metric(series string) float64 {
	s.t.Helper()
	_, page := s.request("GET", "/metrics", "")
	_, rest, found := strings.Cut(page, "\n"+series+" ")
	var value float64
	if _, err := fmt.Sscan(rest, &value); !found || err != nil {
		s.t.Fatalf("there is no metric %s", series)
	}
	return value
}

var lastPort atomic.Int32

// freeAddress is below the range that the kernel hands out, so no outgoing connection
// can take it while its server restarts.
func freeAddress(t *testing.T) string {
	for range 1000 {
		address := fmt.Sprint("127.0.0.1:", 12000+(os.Getpid()*400+int(lastPort.Add(1)))%20000)
		if listener, err := net.Listen("tcp", address); err == nil {
			testkit.Must(t, listener.Close())
			return address
		}
	}
	t.Fatal("no port is free")
	return ""
}

var whole = flag.Bool("whole", false, "run the long form of the tests that have one")

func scaled(short, long int) int {
	if *whole {
		return long
	}
	return short
}
