package e2e

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

type perfSummary struct {
	Type                                    string
	Bytes, Sent, Confirmed, Failed          int64
	Received, Repeated, Foreign, Reconnects int64
	Missing, OutOfOrder                     *int64
	LatencyMs                               *struct{ P50, P99, P999, Max float64 }
	Error                                   string
}

// summaryOf also checks that every line is JSON.
func summaryOf(t *testing.T, output string) (last perfSummary) {
	t.Helper()
	for line := range strings.Lines(output) {
		last = perfSummary{}
		testkit.Must(t, json.Unmarshal([]byte(line), &last))
	}
	if last.Type != "summary" {
		t.Fatalf("there is no summary at the end of:\n%s", output)
	}
	if l := last.LatencyMs; l != nil && (l.P50 > l.P99 || l.P99 > l.P999 || l.P999 > l.Max || l.Max <= 0) {
		t.Fatalf("the latencies are %+v", *l)
	}
	return last
}

// perfRun is a `varve perf` that runs beside a test.
type perfRun struct {
	t      *testing.T
	cmd    *exec.Cmd
	output *testkit.Log
	exited chan error
}

// startPerf returns once it is attached.
func (s *server) startPerf(args ...string) *perfRun {
	r := &perfRun{s.t, s.cliCommand(slices.Concat([]string{"perf"}, args, []string{"-o", "json"})...), testkit.NewLog(s.t), make(chan error, 1)}
	r.cmd.Stdout, r.cmd.Stderr = r.output, testkit.NewLog(s.t)
	testkit.Must(s.t, r.cmd.Start())
	go func() { r.exited <- r.cmd.Wait() }()
	r.output.Await(s.t, `"type":"start"`)
	return r
}

func (r *perfRun) wantExit(code int) perfSummary {
	r.t.Helper()
	if err := testkit.Receive(r.t, "perf to exit", r.exited); r.cmd.ProcessState.ExitCode() != code {
		r.t.Fatalf("perf ended with %v; want exit code %d", err, code)
	}
	return summaryOf(r.t, r.output.String())
}

func (s perfSummary) wantIntact(t *testing.T, received int64) {
	t.Helper()
	if s.Received != received || s.Foreign != 0 || s.Repeated != 0 || s.Missing == nil || *s.Missing != 0 || s.LatencyMs == nil || s.OutOfOrder != nil && *s.OutOfOrder != 0 {
		t.Fatalf("want %d messages, intact; got %+v", received, s)
	}
}

func TestPerfAccountsForEveryMessageAndLeavesSubscriptionsAlone(t *testing.T) {
	s := startServer(t)
	s.cli("", "topic", "create", "t-0", "--partitions", "3")
	s.cli("", "subscription", "create", "t-1", "billing")
	exclusive := s.startPerf("consume", "t", "--topics", "2", "--subscriptions", "2", "-n", "4000", "--idle", "1m")
	shared := s.startPerf("consume", "t", "--topics", "2", "--type", "shared", "--consumers", "3", "-n", "4000", "--idle", "1m")

	sent := summaryOf(t, s.cli("", "perf", "produce", "t", "--topics", "2", "--producers", "2", "-n", "4000", "--size", "100B", "--batch-messages", "50", "--compression", "lz4", "-o", "json"))
	if sent.Sent != 4000 || sent.Confirmed != 4000 || sent.Bytes != 400_000 || sent.LatencyMs == nil {
		t.Fatalf("the producers' summary is %+v", sent)
	}
	exclusive.wantExit(0).wantIntact(t, 8000)
	shared.wantExit(0).wantIntact(t, 4000)

	wantText(t, s.cli("", "subscription", "list", "t-0"), "It has no subscriptions.\n")
	summaryOf(t, s.cli("", "perf", "consume", "t-1", "-s", "billing", "-n", "2000", "-o", "json")).wantIntact(t, 2000)
}

func TestPerfConsumeFailsOnALoss(t *testing.T) {
	s := startServer(t)
	consumer := s.client().Consumer(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "s", AckWithResponse: true})
	s.cli("not perf's\n", "produce", "t")
	wantParts(t, s.cli("", "perf", "produce", "t", "--sync", "-n", "10"), "p99.9", "10 sent, 10 confirmed, 0 failed")
	testkit.Must(t, consumer.Ack(pulsartest.Take(t, consumer, 11)[5]))
	s.tryCLI("", "perf", "consume", "t", "-s", "s").wantRefusal(t, "ConsumerBusy", "leave out -s")
	consumer.Close()

	result := s.tryCLI("", "perf", "consume", "t", "-s", "s", "-n", "9")
	result.wantRefusal(t, "missing", "skips 1")
	wantParts(t, result.stdout, "10 received, 1 missing, 0 repeated, 0 out of order", "1 message did not come from")
}

func TestPerfSumsUpOnAnInterruptAndFailsWithoutItsServer(t *testing.T) {
	s := startServer(t)
	endless := []string{"produce", "t", "--rate", "200", "--keys", "4", "-d", "1m", "--report-every", "100ms"}
	consumer, producer := s.startPerf("consume", "t", "--report-every", "100ms", "--idle", "1m"), s.startPerf(endless...)
	consumer.output.Await(t, `"p50"`)
	testkit.Must(t, producer.cmd.Process.Signal(syscall.SIGINT))
	testkit.Must(t, consumer.cmd.Process.Signal(syscall.SIGINT))
	if summary := producer.wantExit(0); summary.Sent == 0 || summary.Confirmed != summary.Sent {
		t.Fatalf("the producer's summary is %+v", summary)
	}
	received := consumer.wantExit(0)
	received.wantIntact(t, max(received.Received, 1))

	producer = s.startPerf(append(endless, "--timeout", "1s")...)
	s.kill()
	if summary := producer.wantExit(5); summary.Failed == 0 || !strings.Contains(summary.Error, "the server was lost") {
		t.Fatalf("without its server, the producer's summary is %+v", summary)
	}
	s.tryCLI("", "perf", "consume", "t").wantRefusal(t, "cannot reach", "--url")
}

func TestPerfNamesWhatIsWrong(t *testing.T) {
	s := startServer(t)
	for args, part := range map[string]string{
		"produce t --size 8":                      "the least is 32B",
		"produce t --size 6MiB":                   "lower --size",
		"produce t --size 1MiB --producers 100":   "--pending-bytes 64MiB has no room",
		"produce t --sync --pending-messages 5":   "--pending-messages does not go with --sync",
		"produce t --compression gzip":            "lz4, none, snappy, zlib, zstd",
		"produce no/such/t":                       "its namespace does not exist",
		"consume t --consumers 2":                 "--type shared",
		"consume t -s s --subscriptions 2":        "-s names one subscription",
		"consume t --topics 200 --consumers 2000": "the most is 10000",
		"consume empty --wait 100ms":              "no message came in 100ms",
	} {
		s.tryCLI("", append([]string{"perf"}, strings.Fields(args)...)...).wantRefusal(t, part)
	}
}

func TestPerfUsesTLSAndATokenAndIsToldOfARefusal(t *testing.T) {
	s := startSecured(t)
	s.tryCLIWith(s.keys.token("stranger"), "", "perf", "produce", "t").wantRefusal(t, "permission denied")
	s.tryCLIWith(s.keys.token("stranger"), "", "perf", "consume", "t").wantRefusal(t, "permission denied")
	wantParts(t, s.tryCLIWith(s.adminToken, "", "perf", "produce", "t", "-n", "10").stdout, "10 confirmed")
	wantParts(t, s.tryCLIWith(s.adminToken, "", "perf", "consume", "t", "-n", "10", "--from", "earliest").stdout, "10 received, 0 missing")
}
