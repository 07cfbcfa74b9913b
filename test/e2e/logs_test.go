package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

const readyRecord = `"msg":"the server is ready"`

func (p *process) launchWithJSONLog() {
	args := p.args
	p.args = func() []string { return append(args(), "--log-format", "json") }
	p.launch()
}

// wantQuiet takes the messages that may be logged beside those of every role. Each line must be JSON, whoever wrote it.
func (p *process) wantQuiet(others ...string) {
	p.t.Helper()
	role, logged := p.args()[0], map[string]int{}
	for line := range strings.Lines(p.log.String() + p.stdout.String()) {
		var record struct{ Time, Level, Msg string }
		if json.Unmarshal([]byte(line), &record) != nil || record.Time == "" || record.Level != "INFO" ||
			!slices.Contains(append(others, "the server is ready", "stopping"), record.Msg) {
			p.t.Errorf("a healthy %s logs %s", role, line)
		}
		logged[record.Msg]++
	}
	if logged["the server is ready"] != 1 || logged["stopping"] != 1 {
		p.t.Errorf("a %s has logged %v", role, logged)
	}
}

// workThenRest fills several ledgers and reads them back, and waits until the topic is unloaded and they have left the bookies.
func workThenRest(t *testing.T, url string, isAtRest func() bool) {
	client := pulsartest.Dial(t, pulsar.ClientOptions{URL: url})
	consumer := client.Consumer(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "s", AckWithResponse: true})
	pulsartest.Publish(t, client.Producer(unbatched("t")), testkit.Numbered(0, 300)...)
	testkit.Must(t, consumer.AckCumulative(pulsartest.Take(t, consumer, 300)[299]))
	client.ReadAll("t")
	client.Close()
	testkit.Eventually(t, "all is at rest", isAtRest)
}

var restless = []string{"--ledger-max-entries", "100", "--topic-idle-after", "200ms", "--sweep-every", "200ms"}

func TestAHealthyStandaloneServerLogsTwoLines(t *testing.T) {
	inParallel(t)
	s := &server{dir: t.TempDir(), pulsar: freeAddress(t), http: freeAddress(t)}
	for range 2 {
		s.process = newProcess(t, func() []string {
			return append([]string{"standalone", "--data-dir", s.dir, "--pulsar-addr", s.pulsar, "--http-addr", s.http, "--grpc-addr", anyPort}, restless...)
		})
		s.launchWithJSONLog()
		s.log.Await(t, readyRecord)
		workThenRest(t, s.url(), func() bool { return s.metric("varve_topics") == 0 })
		s.stop()
		s.wantQuiet()
		wantParts(t, s.log.String(), `"console":"http://`+s.http+`/console/"`)
	}
}

func TestAHealthyClusterLogsNoWarning(t *testing.T) {
	inParallel(t)
	c, peers := &cluster{t: t}, []string{freeAddress(t), freeAddress(t), freeAddress(t)}
	for _, peer := range peers {
		listen := freeAddress(t)
		args := []string{"metastore", "--data-dir", t.TempDir(), "--listen-addr", listen, "--peer-addr", peer, "--members", strings.Join(peers, ",")}
		c.etcd, c.members = append(c.etcd, listen), append(c.members, newProcess(t, func() []string { return args }))
	}
	bookies := []*process{c.newRackedBookie().process, c.newRackedBookie().process, c.newRackedBookie().process}
	c.brokers = []*server{c.newBroker(restless...), c.newBroker(restless...)}
	brokers := []*process{c.brokers[0].process, c.brokers[1].process}
	for _, role := range [][]*process{c.members, bookies, brokers} {
		for _, p := range role {
			p.launchWithJSONLog()
		}
		for _, p := range role {
			p.log.Await(t, readyRecord)
		}
	}
	for _, b := range c.brokers {
		b.awaitStatus("Brokers up: 2. Bookies up: 3 of 3. Healthy.")
	}
	workThenRest(t, c.brokers[0].url(), func() bool { return c.brokers[0].metric("varve_topics")+c.brokers[1].metric("varve_topics") == 0 })

	for _, p := range slices.Concat(brokers, bookies) {
		p.stop()
		p.wantQuiet("joining the cluster, once etcd answers", "moving a bundle to a broker with less load", "copying ledgers between bookies", "copying has ended")
	}
	for _, p := range c.members {
		p.stop()
		p.wantQuiet("waiting for a majority of the members", "the directory is empty, so the other members must say whether this one has been here before")
	}
}

func TestAFailureIsLoggedAsJSONToo(t *testing.T) {
	inParallel(t)
	result := tryVarve(t, "", "broker", "--log-format", "json", "--metrics-roles", "prometheus")
	wantParts(t, result.stderr, `"level":"ERROR","msg":"the server has failed","error":"--metrics-roles needs authentication`)
	tryVarve(t, "", "broker", "--log-format", "xml").wantRefusal(t, "not one of json, text")
}
