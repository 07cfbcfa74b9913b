package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func TestTopicAndSubscriptionCommands(t *testing.T) {
	s := startServer(t)
	varve := func(line string) string { t.Helper(); return s.cli("", strings.Fields(line)...) }
	varve("topic create p --partitions 2")
	varve("topic create non-persistent://public/default/v")
	wantParts(t, varve("topic grow p --partitions 3"), "now has 3 partitions")
	varve("subscription create t s")
	wantText(t, varve("topic peek t"), "There are no messages.\n")
	producer := s.client().Producer(inBatchesOf(2, "t"))
	ids := pulsartest.Publish(t, producer, "a", "b", "c", "d", "e", "\x1b[2J")
	second := fmt.Sprint(ids[2].LedgerID(), ":", ids[2].EntryID())
	for _, step := range [][]string{
		{"topic list", "non-persistent://public/default/v|-\n", fullNamePrefix + "p|3\n" + fullNamePrefix + "t|-\n"},
		{"topic stats t", producer.Name(), "s|-|0|6 messages in 3 entries|0|", "|it has no consumer\n"},
		{"topic peek t -n 9", "1 of 2\n  a\n", `  "\x1b[2J"`},
		{"topic get t " + second, "\n  c\n", "\n  d\n"},
		{"subscription skip t s --entries 1", "is 4 messages"},
		{"subscription peek t s", second, "\n  c\n"},
		{"subscription expire t s --older-than 1h", "is 4 messages"},
		{"subscription expire t s --through id:" + second, "is 2 messages"},
		{"subscription reset t s --to latest", "is 0 messages"},
		{"subscription reset t s --to id:" + second, "is 4 messages"},
		{"subscription reset t s --to earliest", "is 6 messages"},
		{"subscription expire t s --older-than 0s", "is 0 messages"},
		{"subscription create t recent --from 1h", "Created"},
		{"subscription delete t s", "Deleted"},
		{"subscription list t", "BECAUSE\nrecent|-|0|6 messages"},
		{"topic terminate p", "Terminated"},
		{"topic unload p", "Unloaded"},
		{"topic stats p", "3 partitions, terminated"},
		{"topic delete p", "Deleted"},

		{"policy set public/default ttl 120s", "public/default has ttl 2m, from the namespace.\n"},
		{"policy set t retention 5s", "has retention 5s, from the topic"},
		{"policy list t", "retention|5s|topic\n", "ttl|2m|namespace\n", "dedup|off|broker\n"},
		{"policy unset t retention", "has retention 10GiB, from the broker"},
	} {
		wantParts(t, varve(step[0]), step[1:]...)
	}
	var stats struct{ MsgInCounter int }
	testkit.Must(t, json.Unmarshal([]byte(varve("topic stats t -o json")), &stats))
	wantSame(t, stats.MsgInCounter, 6)

	for _, refused := range []struct {
		line     string
		exitCode int
		reason   string
	}{
		{"topic delete t", 6, "--force"},
		{"topic stats none", 3, "does not exist; `varve topic list public/default`"},
		{"topic grow t --partitions 2", 6, "not a partitioned topic"},
		{"topic get t 999:0", 3, "no entry 999:0"},
		{"subscription peek t none", 3, "`varve subscription list " + fullNamePrefix + "t`"},
		{"policy list no/such", 3, "does not exist"},
		{"topic list public", 2, "TENANT/NAMESPACE"},
		{"topic grow t", 2, "partitions"},
		{"topic get t 1", 2, "LEDGER:ENTRY"},
		{"subscription delete t", 2, "TOPIC SUBSCRIPTION"},
		{"subscription skip t s", 2, "give --entries or --all"},
		{"subscription skip t s --entries -1", 2, "at least 1"},
		{"subscription reset t s --to 14:30", 2, "as id:14:30"},
		{"subscription reset t s --to soon", 2, "an id like"},
		{"policy set t ttl soon", 2, "90s"},
		{"policy unset t colour", 2, "no policy"},
	} {
		result := s.tryCLI("", strings.Fields(refused.line)...)
		result.wantRefusal(t, refused.reason)
		wantSame(t, fmt.Sprint(refused.line, result.exitCode), fmt.Sprint(refused.line, refused.exitCode))
	}
}

func TestProduceWarnsWhenNothingKeepsItsMessages(t *testing.T) {
	const volatile = "non-persistent://public/default/v"
	s := startServer(t, "--retention", "none")
	s.cli("", "topic", "create", "p", "--partitions", "2")
	wantParts(t, s.produceUntilWarned("t"), "varve: warning: "+fullNamePrefix+"t has no subscription and no retention")
	wantParts(t, s.produceUntilWarned("p"), "no subscription and no retention")
	wantParts(t, s.produceUntilWarned(volatile), "has no consumer")

	// None of these admin addresses is shown to be this server's.
	var followed atomic.Bool
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { followed.Store(true) }))
	defer elsewhere.Close()
	redirecting := httptest.NewServer(http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect))
	defer redirecting.Close()
	another := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply := `{"publishers":[{"producerName":"another"}]}`
		if strings.HasPrefix(r.URL.Path, "/varve/policies/") {
			reply = `[{"name":"retention","value":"none"}]`
		}
		_, _ = io.WriteString(w, reply)
	}))
	defer another.Close()
	silent, err := net.Listen("tcp", anyPort)
	testkit.Must(t, err)
	defer func() { _ = silent.Close() }()
	for _, address := range []string{redirecting.URL, another.URL, silent.Addr().String()} {
		s.cli("x\n", "produce", "t", "--admin-url", address)
	}
	wantSame(t, followed.Load(), false)

	s.cli("", "subscription", "create", "t", "s")
	s.cli("", "policy", "set", "p", "retention", "1h")
	s.client().Consumer(pulsar.ConsumerOptions{Topic: volatile, SubscriptionName: "s"})
	for _, topic := range []string{"t", "p", volatile} {
		s.cli("x\n", "produce", topic)
	}
}
