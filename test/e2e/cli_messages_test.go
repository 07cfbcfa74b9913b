package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

// contentsOf leaves out of JSON Lines what a server assigns.
func contentsOf(t *testing.T, printed string) (all []map[string]any) {
	for line := range strings.Lines(printed) {
		message := printedJSON[map[string]any](t, line)
		for _, name := range []string{"topic", "id", "batchIndex", "producer", "publishTime"} {
			delete(message, name)
		}
		all = append(all, message)
	}
	return all
}

func TestProduceReadsWhatConsumeWrites(t *testing.T) {
	s := startServer(t)
	input := "\ufeff" + strings.Join([]string{
		`{"payload":"two\nlines","key":"k","orderingKey":"o","properties":{"a":"1"},"eventTime":"2026-01-31T09:00:00.000Z"}`,
		`{"payloadBase64":"/wA="}`, `{"payload":"","properties":{"b":""}}`, "", `{"payload":null,"key":"gone"}`,
	}, "\r\n")
	wantSame(t, printedJSON[struct{ Confirmed int }](t, s.cli(input, "produce", "t", "--input", "json", "-o", "json")).Confirmed, 4)
	written := s.cliLine("consume t --from earliest -e -o json")
	wantSame(t, contentsOf(t, written), contentsOf(t, strings.ReplaceAll(input[len("\ufeff"):], "\r\n\r\n", "\n")))
	s.cli(written, "produce", "copy", "-i", "json")
	wantSame(t, contentsOf(t, s.cliLine("consume copy --from earliest -e -o json")), contentsOf(t, written))
	wantSame(t, printedJSON[[]struct{ Key string }](t, s.cliLine("topic peek copy -o json"))[0].Key, "k")
	wantParts(t, s.cliLine("topic peek copy -o json"), `"orderingKey": "o"`)

	s.cli("\ufeffa\tone\r\nb\ttwo\r\n", "produce", "keyed", "--key-separator", `\t`, "-p", "x=1,2")
	s.cli("\ufeffraw\r\n", "produce", "keyed", "-i", "raw", "-k", "c")
	s.cli(`{"payload":{"n":1},"properties":{"x":"own"}}`, "produce", "keyed", "-i", "json", "-k", "d", "-p", "x=flag", "--ttl", "1h")
	wantSame(t, contentsOf(t, s.cliLine("consume keyed --from earliest -e -o json")), contentsOf(t, `{"key":"a","payload":"one","properties":{"x":"1,2"}}
{"key":"b","payload":"two","properties":{"x":"1,2"}}
{"key":"c","payload":"\ufeffraw\r"}
{"key":"d","payload":"{\"n\":1}","properties":{"x":"own","varve.ttl":"1h0m0s"}}`))

	s.tryCLI("{\"payload\":\"kept\"}\n\n{\"paylaod\":1}\n{\"payload\":\"later\"}\n", "produce", "bad", "-i", "json").wantRefusal(t, "line 3", `"paylaod"`, "before it were confirmed")
	s.tryCLI("no key\n", "produce", "bad", "--key-separator", "=").wantRefusal(t, "line 1", `no "="`, "nothing was published")
	wantText(t, s.decoded("bad"), "kept\n")

	s.cliLine("subscription create later s")
	s.cli("flag\n", "produce", "later", "--delay", "1h")
	s.cli("time\n", "produce", "later", "--deliver-at", "2099-01-01")
	s.cli(`{"payload":"field","delay":"1h"}`, "produce", "later", "-i", "json")
	s.cli(lines(0, 4), "produce", "later")
	wantText(t, s.cliLine("consume later -s s --type shared -n 3"), lines(0, 3))
	s.awaitBacklog("later", "s", 4)
	wantText(t, s.cliLine("consume later -s s --type shared -n 1"), lines(3, 4))
	s.cli(`{"payload":"now","delay":"0s"}`, "produce", "later", "-i", "json", "--delay", "1h")
	wantText(t, s.cliLine("consume later -s s --type shared -n 1"), "now\n")
}

func TestATimeDoesNotMoveASubscription(t *testing.T) {
	s := startServer(t)
	s.cli("old\n", "produce", "t")
	since := nextMillisecond(t).Format(time.RFC3339Nano)
	s.cli(lines(0, 3), "produce", "t")
	wantText(t, s.cliLine("consume t -s s -n 1 --from "+since), lines(0, 1))
	wantRefusals(t, s.tryCLI, 6, [2]string{"consume t -s s --from 1ms", "varve subscription reset --to 1ms"})
	wantText(t, s.cliLine("consume t -s s -n 2"), lines(1, 3))
}

func TestConsumeDoesNotAcknowledgeWhatItCannotDecrypt(t *testing.T) {
	s := startServer(t)
	s.cliLine("subscription create t s")
	s.cli("a\n", "produce", "t")
	pulsartest.Publish(t, s.client().Producer(pulsar.ProducerOptions{
		Topic: "t", Encryption: &pulsar.ProducerEncryptionInfo{KeyReader: sealer{}, MessageCrypto: sealer{}, Keys: []string{"k"}},
	}), "sealed")
	s.cli("b\nc\n", "produce", "t")
	result := s.tryCLI("", "consume", "t", "-s", "s", "-n", "3")
	wantSame(t, []any{result.exitCode, result.stdout}, []any{0, "a\nb\nc\n"})
	wantParts(t, result.stderr, "encrypted messages are left out")
	wantSame(t, s.queueStats("t", "s").MsgBacklogInMessages, 1)
}

func TestClientsGetPastDeadAddressesAndGiveUpOnHungServers(t *testing.T) {
	s := startServer(t)
	silent, _ := listenSilently(t)
	dead := freeAddress(t)
	urls := "pulsar://" + dead + "," + silent + "," + s.pulsar
	s.cliLine("subscription create t s --admin-url " + dead + "," + silent + "," + s.http)
	s.cli("x\n", "produce", "t", "--url", urls)
	wantParts(t, s.cliLine("perf produce t -n 1 --url "+dead+",pulsar://"+s.pulsar), "1 confirmed")
	wantRefusals(t, s.tryCLI, 1, [2]string{"ready --admin-url " + s.http + "," + dead, "cannot reach http://" + dead})
	wantRefusals(t, s.tryCLI, 5, [][2]string{
		{"consume t --url " + dead + "," + freeAddress(t), "none of the 2 addresses"},
		{"produce t --connect-timeout 100ms --url " + silent, "gave no answer in 100ms"},
		{"consume t --connect-timeout 100ms --url " + silent, "gave no answer in 100ms"},
		{"topic delete t --timeout 100ms --admin-url " + silent, "gave no answer in 100ms"},
	}...)

	// Nothing but the first Ctrl-C can end these in time.
	for _, line := range []string{"produce t --connect-timeout 1h --url", "consume t --connect-timeout 1h --url", "topic create t --timeout 1h --admin-url"} {
		address, reached := listenSilently(t)
		client := attach(t, command(t, append(strings.Fields(line), address)...))
		socket := testkit.Receive(t, "it connects", reached)
		testkit.Must(t, client.cmd.Process.Signal(syscall.SIGINT))
		client.wantRefusal("interrupt")
		wantSame(t, client.cmd.ProcessState.ExitCode(), 130)
		testkit.Must(t, socket.Close())
	}

	consumer, printed := s.cliCommand("consume", "t", "-s", "s"), &testkit.Log{}
	consumer.Stdout = printed
	client := attach(t, consumer)
	s.awaitBacklog("t", "s", 0)
	s.freeze()
	testkit.Must(t, client.cmd.Process.Signal(syscall.SIGINT))
	exited := make(chan error, 1)
	go func() { exited <- consumer.Wait() }()
	// The receipt of its last acknowledgement may have been caught by the freeze.
	if _ = testkit.Receive(t, "it ends", exited); !slices.Contains([]int{0, 130}, consumer.ProcessState.ExitCode()) || !strings.HasPrefix(printed.String(), "x\n") {
		t.Fatalf("it ended with %v: %s", consumer.ProcessState, client.stderr)
	}
}
