package e2e

import (
	"bufio"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/varve-io/varve/internal/testkit"
)

func TestGoSourceSurvivesAKill(t *testing.T) {
	s := startServer(t)
	goroot, err := exec.Command("go", "env", "GOROOT").Output()
	testkit.Must(t, err)
	tree := filepath.Join(strings.TrimSpace(string(goroot)), "src")
	if !*whole {
		tree = filepath.Join(tree, "go")
	}
	var source strings.Builder
	testkit.Must(t, fs.WalkDir(os.DirFS(tree), ".", func(path string, file fs.DirEntry, err error) error {
		if err != nil || !file.Type().IsRegular() || filepath.Ext(path) != ".go" {
			return err
		}
		text, err := os.ReadFile(filepath.Join(tree, path))
		source.Write(text)
		return err
	}))
	if source.Len() < 1<<20 {
		t.Fatalf("%s has only %d bytes of Go", tree, source.Len())
	}

	s.cli(source.String(), "produce", "source")
	s.killAndRestart()
	wantText(t, s.cli("", "consume", "source", "--from", "earliest", "--exit-at-end"), source.String())
}

func TestBannerLineWorksAndHealthIsServed(t *testing.T) {
	s := startServer(t)
	wantText(t, run(t, exec.CommandContext(testkit.Context(t), "sh", "-c", s.suggestion), "").stdout, "hello\n")

	conn, err := grpc.NewClient(s.grpc, grpc.WithTransportCredentials(insecure.NewCredentials()))
	testkit.Must(t, err)
	defer func() { _ = conn.Close() }()
	health, err := grpc_health_v1.NewHealthClient(conn).Check(testkit.Context(t), &grpc_health_v1.HealthCheckRequest{})
	if err != nil || health.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
		t.Fatalf("gRPC health is %v, %v", health, err)
	}
}

func TestLinesAreBytes(t *testing.T) {
	s := startServer(t)
	input := "\n\n\xef\xbb\xbfbom\r\n\x00\xff\n" + strings.Repeat("x", 5<<20-1<<10) + "\n\nno newline"
	s.cli(input, "produce", "t")
	wantText(t, s.cli("", "consume", "t", "--from", "earliest", "-e"), input+"\n")

	s.tryCLI("kept\n"+strings.Repeat("x", 6<<20)+"\nlater\n", "produce", "long").wantRefusal(t, "line 2", "longer than the limit")
	wantText(t, s.cli("", "consume", "long", "--from", "earliest", "-e"), "kept\n")
}

func TestConsumeWithASubscriptionGoesOnWhereItStopped(t *testing.T) {
	s := startServer(t)
	s.cli(lines(0, 10), "produce", "t")
	wantText(t, s.cli("", "consume", "t", "-s", "s", "--from", "earliest", "-n", "3"), lines(0, 3))
	s.killAndRestart()
	wantText(t, s.cli("", "consume", "t", "-s", "s", "-n", "7"), lines(3, 10))

	since := nextMillisecond(t).Format(time.RFC3339Nano)
	s.cli(lines(10, 12), "produce", "t")
	wantText(t, s.cli("", "consume", "t", "--from", since, "-e"), lines(10, 12))
	wantText(t, s.cli("", "consume", "t", "--from", "1h", "-n", "2"), lines(0, 2))
}

func TestTopicCreateAndPartitions(t *testing.T) {
	s := startServer(t)
	wantText(t, s.cli("", "topic", "create", "a b?", "--partitions", "3"), "Created persistent://public/default/a b? with 3 partitions.\n")
	s.tryCLI("", "topic", "create", "a b?").wantRefusal(t, "already exists")
	s.tryCLI("x\n", "produce", "no/such/t").wantRefusal(t, "its namespace does not exist")
	s.cli(lines(0, 5000), "produce", "a b?")
	got, want := strings.Fields(s.cli("", "consume", "a b?", "--from", "earliest", "-e")), testkit.Numbered(0, 5000)
	wantText(t, strings.Join(slices.Sorted(slices.Values(got)), " "), strings.Join(slices.Sorted(slices.Values(want)), " "))
}

// The output is not read during the restart, so the client reconnects in mid-batch.
func TestConsumeFollowsThroughARestartWithNoGap(t *testing.T) {
	const before, after = 60_000, 60_010
	s := startServer(t)
	s.cli(lines(0, before), "produce", "t")
	follower := s.cliCommand("consume", "t", "--from", "earliest")
	pipe, err := follower.StdoutPipe()
	testkit.Must(t, err)
	testkit.Must(t, follower.Start())
	output := bufio.NewReader(pipe)
	_, err = output.Peek(1)
	testkit.Must(t, err)

	s.killAndRestart()
	s.cli(lines(before, after), "produce", "t")
	testkit.Eventually(t, "the follower is back", func() bool { return s.metric("varve_consumers") == 1 })
	got := make([]byte, len(lines(0, after)))
	timeout := time.AfterFunc(testkit.Patience, func() { _ = follower.Process.Kill() })
	defer timeout.Stop()
	n, _ := io.ReadFull(output, got)
	wantText(t, string(got[:n]), lines(0, after))

	testkit.Must(t, follower.Process.Signal(syscall.SIGINT))
	testkit.Must(t, follower.Wait())
}

func TestProduceSaysHowFarItGotWhenTheServerGoes(t *testing.T) {
	s := startServer(t)
	producer := s.cliCommand("produce", "t", "--timeout", "2s")
	stderr := &testkit.Log{}
	input, err := producer.StdinPipe()
	testkit.Must(t, err)
	producer.Stderr = stderr
	testkit.Must(t, producer.Start())
	_, err = io.WriteString(input, "one\n")
	testkit.Must(t, err)
	wantText(t, s.cli("", "consume", "t", "--from", "earliest", "-n", "1"), "one\n")
	s.stop()
	_, err = io.WriteString(input, "two\n")
	testkit.Must(t, err)
	_ = producer.Wait()
	outcome{stderr: stderr.String(), exitCode: producer.ProcessState.ExitCode()}.wantRefusal(t, "confirmed nothing", "1 of the 2 lines")

	s.tryCLI("x\n", "produce", "t").wantRefusal(t, "cannot reach", "connection refused", "--url")
}

func TestRefusalsToStart(t *testing.T) {
	s := startServer(t)
	start := func(dir string, flags ...string) outcome {
		anyPorts := []string{"standalone", "--data-dir", dir, "--pulsar-addr", "127.0.0.1:0", "--http-addr", "127.0.0.1:0", "--grpc-addr", "127.0.0.1:0"}
		return run(t, commandWithin(testkit.Context(t), append(anyPorts, flags...)...), "")
	}
	for _, flag := range []string{"--pulsar-addr", "--http-addr", "--grpc-addr"} {
		start(t.TempDir(), flag, s.pulsar).wantRefusal(t, s.pulsar, "already in use", flag)
	}
	_, port, _ := net.SplitHostPort(s.pulsar)
	start(t.TempDir(), "--http-addr", port).wantRefusal(t, "host:port")
	start(s.dir).wantRefusal(t, s.dir, "locked by another server")

	config := filepath.Join(t.TempDir(), "varve.yaml")
	testkit.Must(t, os.WriteFile(config, []byte("cluster: east\nledger-max-byte: 1GiB\n"), 0o600))
	start(t.TempDir(), "--config", config).wantRefusal(t, "line 2", `"ledger-max-byte"`, "did you mean ledger-max-bytes?")
	// A path through a file is closed to root as well.
	start(filepath.Join(config, "data")).wantRefusal(t, "not writable")

	s.cli("x\n", "produce", "t")
	s.stop()
	start(s.dir, "--cluster", "west").wantRefusal(t, "--cluster standalone")
	for part, cause := range map[string]string{"bookie": "is gone", "etcd": "belongs to cluster"} {
		path := filepath.Join(s.dir, part)
		testkit.Must(t, os.Rename(path, path+".away"))
		start(s.dir).wantRefusal(t, cause)
		testkit.Must(t, os.RemoveAll(path))
		testkit.Must(t, os.Rename(path+".away", path))
	}
	s.start()
	wantText(t, s.cli("", "consume", "t", "--from", "earliest", "-e"), "x\n")
}
