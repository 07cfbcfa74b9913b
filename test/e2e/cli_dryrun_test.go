package e2e

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/preview"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func TestDryRunsOnlyReadAndSayWhatWouldGo(t *testing.T) {
	s := startServer(t, "--ledger-max-entries", "2")
	s.cliLine("subscription create t s")
	s.cliLine("schema upload typed --type string")
	s.cliLine("namespace grant public/default shop --actions produce")
	pulsartest.Publish(t, s.client().Producer(unbatched("t")), testkit.Numbered(0, 7)...)
	s.cliLine("subscription skip t s --entries 2")
	readOnly := s.proxiedBy(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method != http.MethodGet {
			t.Errorf("a dry run sent %s %s", r.Method, r.URL)
		}
		return false
	})
	for _, step := range [][]string{
		{"tenant delete public", "Deletes 1 namespace, ", "refused without --force, since it has 1 namespace"},
		{"namespace delete public/default --force", "Drops 5 unacknowledged messages", "Removes 7 messages"},
		{"topic delete t", fullNamePrefix + "t|s|deleted, 5 messages dropped", "since it has 1 client"},
		{"topic terminate t", "It has 1 producer"},
		{"subscription delete t s", "Deletes 1 subscription", "Drops 5"},
		{"subscription skip t s --entries 3", "Drops 3"},
		{"subscription expire t s --older-than 0s", "Drops 5"},
		{"subscription rewind t s --to earliest", "Delivers 2 acknowledged messages again"},
		{"subscription reset t s --to latest", "Drops 5"},
		{"subscription set t s --ttl 1ms", "Drops 5", "no dead-letter topic", "ttl|1ms"},
		{"subscription set t s --ttl 1ms --dead-letter dead", "Moves 5 unacknowledged messages to dead-letter topics"},
		{"subscription set t s --max-messages 2", "Drops about 3 waiting messages"},
		{"subscription redrive t s --dead-letter dead", "Takes 0 dead letters"},
		{"policy set t retention none", "it is now 10GiB, from the broker", "Removes 2 messages"},
		{"policy unset t ttl", "Takes nothing"},
		{"policy set t dedup on", "Deletes nothing"},
		{"schema delete typed --force", "Deletes 1 version", "cannot be decoded"},
		{"namespace revoke public/default shop", "it now has produce"},
		{"repair accept-loss --all", "Gives up nothing"},
		{"repair release", "Deletes nothing"},
	} {
		wantParts(t, s.cliLine(step[0]+" --dry-run --admin-url "+readOnly), append(step[1:], "Nothing has changed")...)
	}
	forecast := printedJSON[struct {
		DryRun, NeedsForce bool
		Effect             preview.Effect
	}](t, s.cliLine("topic delete t --dry-run -o json"))
	wantSame(t, []any{forecast.DryRun, forecast.NeedsForce, forecast.Effect.Dropped}, []any{true, true, int64(5)})
	s.awaitBacklog("t", "s", 5)
	wantRefusals(t, s.tryCLI, 3, [2]string{"topic delete none --dry-run", "does not exist"}, [2]string{"subscription skip t none --all --dry-run", "no subscription"})
}

// runUndo runs what a move printed, with no variable to say where the server is.
func runUndo(t *testing.T, printed string) {
	t.Helper()
	var script string
	for line := range strings.Lines(printed) {
		if strings.HasPrefix(line, "  varve ") {
			script += line
		}
	}
	shell := exec.CommandContext(testkit.Context(t), "sh", "-ec", script)
	shell.Env = []string{"PATH=" + filepath.Dir(varvePath)}
	if result := run(t, shell, ""); result.exitCode != 0 || script == "" {
		t.Fatalf("the undo in:\n%s\nfails with %+v", printed, result)
	}
}

func TestAMovePrintsItsUndo(t *testing.T) {
	s := startServer(t, "--ledger-max-entries", "2")
	client, at := s.client(), " --admin-url "+s.http
	s.cliLine("topic create p --partitions 3")
	s.cliLine("subscription create p it's")
	for partition := range 2 {
		pulsartest.Publish(t, client.Producer(unbatched(fmt.Sprint("p-partition-", partition))), testkit.Numbered(0, 3)...)
	}
	backlog := func() int64 {
		return printedJSON[[]struct{ BacklogMessages int64 }](t, s.cliLine("subscription list p -o json"))[0].BacklogMessages
	}
	s.cliLine("subscription skip p-partition-1 it's --entries 1")
	skipped := s.cliLine("subscription skip p it's --all" + at)
	wantSame(t, []any{backlog(), strings.Count(skipped, "  varve "), strings.Contains(skipped, "Retention")}, []any{int64(0), 2, false})
	runUndo(t, skipped)
	wantSame(t, backlog(), 5)

	s.cliLine("subscription reset p it's --to latest")
	rewound := s.cliLine("subscription rewind p it's --to earliest" + at)
	wantSame(t, backlog(), 6)
	runUndo(t, rewound)
	wantSame(t, backlog(), 0)
	wantParts(t, s.cliLine("subscription skip p it's --all"), "nothing to undo")
	s.tryCLI("", "subscription", "skip", "p", "it's", "--entries", "1", "--dry-run").wantRefusal(t, "p-partition-0")

	s.cliLine("topic create t")
	s.cliLine("policy set t retention none")
	consumer := client.Consumer(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "s", Type: pulsar.Shared, AckWithResponse: true})
	pulsartest.Publish(t, client.Producer(unbatched("t")), testkit.Numbered(0, 5)...)
	testkit.Must(t, consumer.Ack(pulsartest.Take(t, consumer, 5)[4]))
	wantParts(t, s.cliLine("subscription skip t s --entries 2"), "Retention now removes 2 messages", "delivers again 1 message that had been acknowledged out of order")

	withoutPreviews := s.proxiedBy(func(w http.ResponseWriter, r *http.Request) bool { return lacksRoutes(w, r, "/varve/") })
	wantParts(t, s.cliLine("subscription skip t s --all --admin-url "+withoutPreviews), "Its backlog is 0 messages", "No command can undo this")
}

func TestAnUndoCoversAMessageThatCameJustBeforeTheMove(t *testing.T) {
	s := startServer(t)
	s.cliLine("subscription create t s")
	producer := s.client().Producer(unbatched("t"))
	racing := s.proxiedBy(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/skip_all") {
			if _, err := producer.Send(r.Context(), &pulsar.ProducerMessage{Payload: []byte("late")}); err != nil {
				t.Error(err)
			}
		}
		return false
	})
	skipped := s.cliLine("subscription skip t s --all --admin-url " + racing)
	wantParts(t, skipped, "Its backlog is 0 messages", "Messages came while it moved")
	runUndo(t, skipped)
	s.awaitBacklog("t", "s", 1)
	wantParts(t, s.cliLine("subscription expire t s --older-than 0s"), "Its backlog is 0 messages", "Passed over 1 unacknowledged message.")
	wantParts(t, s.cliLine("subscription behind"), "No subscription is behind.")
}

func TestDryRunsSayWhatFollowsFromAChange(t *testing.T) {
	s := startServer(t)
	s.cliLine("topic create p --partitions 2")
	for _, topic := range []string{"p-partition-0", "p-partition-1", "idle", "stuck"} {
		s.cliLine("subscription create " + topic + " s")
		s.cli("a\nb\n", "produce", topic)
	}
	wantParts(t, s.cliLine("topic delete p --dry-run"), "Deletes 1 topic, 1 subscription", "/p (2 partitions)|s|deleted, 4 messages dropped")

	s.cliLine("topic create closed")
	s.cliLine("topic terminate closed")
	s.cliLine("subscription set stuck s --forward closed")
	s.awaitStats("stuck", "is terminated")
	wantParts(t, s.cliLine("topic delete stuck --dry-run"), "without --force, since it has 2 messages on the way", "2 messages never sent on")
	wantRefusals(t, s.tryCLI, 6, [2]string{"topic delete stuck", "give them up with --force"})
	wantSame(t, strings.Contains(s.cliLine("subscription delete stuck s --dry-run"), "--force"), false)

	s.cliLine("policy set idle delete-inactive 20s,caught-up")
	wantParts(t, s.cliLine("subscription delete idle s --dry-run"), "Deletes 1 topic", "Leaves the topic inactive")
	wantParts(t, s.cliLine("subscription skip idle s --all --dry-run"), "Deletes 1 topic", "Leaves the topic inactive")
	skipped := s.cliLine("subscription skip idle s --all")
	wantParts(t, skipped, "Passed over 2 ", "To undo it", "is about to delete it, with 2 messages")
	wantSame(t, strings.Contains(skipped, "Retention"), false)
}
