package testcontainers

import (
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	tc "github.com/testcontainers/testcontainers-go"
	tcexec "github.com/testcontainers/testcontainers-go/exec"
	module "github.com/testcontainers/testcontainers-go/modules/pulsar"
	"github.com/testcontainers/testcontainers-go/wait"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
	"github.com/varve-io/varve/test/deploy/internal/testkit/sandbox"
)

func TestMain(m *testing.M) {
	// The reaper's image would have to be pulled, and each test removes its own container.
	if err := os.Setenv("TESTCONTAINERS_RYUK_DISABLED", "true"); err != nil {
		panic(err)
	}
	m.Run()
}

type server struct {
	*module.Container
	t             *testing.T
	url, adminURL string
}

func start(t *testing.T, options ...tc.ContainerCustomizer) server {
	t.Helper()
	container, err := module.Run(testkit.Context(t), *sandbox.Image, options...)
	tc.CleanupContainer(t, container)
	testkit.Must(t, err)
	s := server{Container: container, t: t}
	s.findPorts()
	return s
}

func (s *server) findPorts() {
	var err error
	s.url, err = s.BrokerURL(s.t.Context())
	testkit.Must(s.t, err)
	s.adminURL, err = s.HTTPServiceURL(s.t.Context())
	testkit.Must(s.t, err)
}

func (s server) wantInLog(parts ...string) {
	s.t.Helper()
	stream, err := s.Logs(s.t.Context())
	testkit.Must(s.t, err)
	defer func() { _ = stream.Close() }()
	log, err := io.ReadAll(stream)
	testkit.Must(s.t, err)
	for _, part := range parts {
		if !strings.Contains(string(log), part) {
			s.t.Errorf("the log lacks %q:\n%s", part, log)
		}
	}
}

func (s server) shell(script string) (code int, output string) {
	s.t.Helper()
	code, stream, err := s.Exec(testkit.Context(s.t), []string{"/bin/sh", "-c", script}, tcexec.Multiplexed())
	testkit.Must(s.t, err)
	text, err := io.ReadAll(stream)
	testkit.Must(s.t, err)
	return code, string(text)
}

func roundTrip(t *testing.T, access sandbox.Access, url string) {
	t.Helper()
	client := access.Connect(t, url)
	defer client.Close()
	consumer := client.Consumer(pulsar.ConsumerOptions{Topic: "greetings", SubscriptionName: "first"})
	pulsartest.Publish(t, client.Producer(pulsar.ProducerOptions{Topic: "greetings"}), "hello")
	pulsartest.WantPayloads(t, pulsartest.Take(t, consumer, 1), "hello")
}

func TestTheImageNameIsTheWholeSwitch(t *testing.T) {
	t.Parallel()
	s := start(t)
	roundTrip(t, sandbox.Access{}, s.url)

	// SIGTERM must pass through the shell and bin/pulsar, or Docker would kill them after the wait.
	testkit.Must(t, s.Stop(t.Context(), new(testkit.Patience)))
	state, err := s.State(t.Context())
	if testkit.Must(t, err); state.ExitCode != 0 {
		t.Errorf("it exited with %d", state.ExitCode)
	}
	s.wantInLog("stopping")

	testkit.Must(t, s.Start(testkit.Context(t)))
	s.findPorts()
	client := sandbox.Access{}.Connect(t, s.url)
	defer client.Close()
	pulsartest.WantPayloads(t, client.ReadAll("greetings"), "hello")
}

func TestWithTransactions(t *testing.T) {
	t.Parallel()
	client := pulsartest.Connect(t, pulsar.ClientOptions{URL: start(t, module.WithTransactions()).url, EnableTransaction: true})
	consumer := client.Consumer(pulsar.ConsumerOptions{Topic: "orders", SubscriptionName: "billing"})
	producer := client.Producer(pulsar.ProducerOptions{Topic: "orders"})
	send := func(payload string) pulsar.Transaction {
		transaction, err := client.NewTransaction(time.Minute)
		testkit.Must(t, err)
		_, err = producer.Send(testkit.Context(t), &pulsar.ProducerMessage{Payload: []byte(payload), Transaction: transaction})
		testkit.Must(t, err)
		return transaction
	}
	testkit.Must(t, send("aborted").Abort(testkit.Context(t)))
	testkit.Must(t, send("committed").Commit(testkit.Context(t)))
	pulsartest.WantPayloads(t, pulsartest.Take(t, consumer, 1), "committed")
}

// Java's module runs the same command as Go's, and waits for the name that the cluster is given.
func TestWhatJavasModuleWaitsFor(t *testing.T) {
	t.Parallel()
	s := start(t, module.WithPulsarEnv("clusterName", "east"), tc.WithWaitStrategy(wait.ForHTTP("/admin/v2/clusters").WithPort("8080/tcp")))
	if got, err := (sandbox.Access{}).Call(http.MethodGet, s.adminURL+"/admin/v2/clusters", ""); got != `["east"]` {
		t.Errorf("the clusters are %q, and the error is %v", got, err)
	}
}

func TestPulsarsCommandWithNoModule(t *testing.T) {
	t.Parallel()
	s := start(t, tc.WithCmd("bin/pulsar", "standalone", "--num-bookies", "2"), tc.WithEnv(map[string]string{"PULSAR_MEM": "-Xmx1g"}),
		tc.WithWaitStrategy(wait.ForListeningPort("6650/tcp"), wait.ForLog("messaging service is ready")))
	roundTrip(t, sandbox.Access{}, s.url)
	s.wantInLog("IGNORED --num-bookies", "IGNORED PULSAR_MEM", "IGNORED the functions worker")
	for script, want := range map[string]struct {
		code   int
		output string
	}{
		"sleep 0.01 && </dev/tcp/localhost/6650 && echo open": {0, "open"},
		"</dev/tcp/localhost/1 || exit 7":                     {7, "refused"},
		"varve consume greetings --from earliest -n 1":        {0, "hello"},
		"bin/pulsar-admin topics list public/default":         {1, "none of Pulsar's Java tools"},
		"bin/pulsar broker":                                   {1, "only `bin/pulsar standalone`"},
	} {
		if code, output := s.shell(script); code != want.code || !strings.Contains(output, want.output) {
			t.Errorf("%s exits with %d and prints %q; want %v", script, code, output, want)
		}
	}
}
