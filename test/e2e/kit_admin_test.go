package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsaradmin"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"

	"github.com/varve-io/varve/internal/testkit"
)

const (
	topicsRoute    = "/admin/v2/persistent/public/default/"
	namespaceRoute = "/admin/v2/namespaces/public/default"
	fullNamePrefix = "persistent://public/default/"
)

const ofNamespace, ofTenant = "namespaces/public/default", "tenants/public"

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

func (s *server) getJSON(path string, into any) {
	s.t.Helper()
	status, reply := s.request("GET", path, "")
	if status != http.StatusOK {
		s.t.Fatalf("GET %s gives %d %s", path, status, reply)
	}
	testkit.Must(s.t, json.Unmarshal([]byte(reply), into))
}

type exchange struct {
	method, path, body string
	status             int
	reply              string
}

func done(method, path, body string) exchange { return exchange{method, path, body, 204, ""} }

func (s *server) wantExchanges(exchanges []exchange) {
	s.t.Helper()
	for _, e := range exchanges {
		if status, reply := s.request(e.method, e.path, e.body); status != e.status || !strings.Contains(reply, e.reply) {
			s.t.Errorf("%s %.200s %.60s gives %d %s; want %d %s", e.method, e.path, e.body, status, reply, e.status, e.reply)
		}
	}
}

func (s *server) setPolicy(on, name, value string) {
	s.t.Helper()
	s.wantExchanges([]exchange{done("PUT", "/varve/policies/"+on+"/"+name, value)})
}

func (s *server) lookup(topic string) (url string) {
	s.t.Helper()
	var found struct{ BrokerURL string }
	s.getJSON("/lookup/v2/topic/persistent/public/default/"+topic, &found)
	return found.BrokerURL
}

func (s *server) statsOf(topic string) string {
	_, stats := s.request("GET", topicsRoute+topic+"/stats", "")
	return stats
}

func (s *server) awaitStats(topic, part string) {
	s.t.Helper()
	testkit.Eventually(s.t, "the statistics say "+part, func() bool { return strings.Contains(s.statsOf(topic), part) })
}

type backlogStats struct {
	MsgBacklog, MsgBacklogInMessages int
	StalledReason                    string
}

// backlogAt reads the fields that the stock client lacks.
func (s *server) backlogAt(route, subscription string) backlogStats {
	s.t.Helper()
	var stats struct{ Subscriptions map[string]backlogStats }
	status, reply := s.request("GET", topicsRoute+route, "")
	err := json.Unmarshal([]byte(reply), &stats)
	backlog, found := stats.Subscriptions[subscription]
	if err != nil || !found {
		s.t.Fatalf("%s gives %d %s", route, status, reply)
	}
	return backlog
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

func (s *server) awaitMetric(series string, want float64) {
	s.t.Helper()
	testkit.Eventually(s.t, fmt.Sprint(series, " is ", want), func() bool { return s.metric(series) == want })
}

func (s *server) stockAdmin() pulsaradmin.Client {
	client, err := pulsaradmin.NewClient(&pulsaradmin.Config{WebServiceURL: "http://" + s.http})
	testkit.Must(s.t, err)
	return client
}

func adminName(topic string) utils.TopicName {
	name, err := utils.GetTopicName(topic)
	if err != nil {
		panic(err)
	}
	return *name
}

func adminID(id pulsar.MessageID) utils.MessageID {
	return utils.MessageID{LedgerID: id.LedgerID(), EntryID: id.EntryID(), PartitionIndex: -1}
}
