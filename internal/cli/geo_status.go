package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/cli/progress"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/units"
)

const linksPath = "/varve/replication"

type lag struct {
	Messages int64   `json:"messages"`
	Bytes    float64 `json:"bytes"`
	Seconds  float64 `json:"seconds"`
}

func (l lag) String() string {
	return fmt.Sprintf("%s\t%s\t%.1f s", units.Counted(l.Messages, "message"), units.Roughly(l.Bytes), l.Seconds)
}

type topicLag struct {
	lag
	Topic   string `json:"topic"`
	Stalled string `json:"stalled"`
}

type linkStatus struct {
	lag
	Cluster       string     `json:"cluster"`
	Problem       string     `json:"problem"`
	Unreachable   bool       `json:"unreachable"`
	TopicsBehind  int        `json:"topicsBehind"`
	TopicsStalled int        `json:"topicsStalled"`
	Worst         []topicLag `json:"worst,omitempty"`
}

func (l linkStatus) state() string {
	switch {
	case l.Problem != "":
		return "stalled: " + printable(l.Problem)
	case l.TopicsStalled > 0:
		return "stalled on " + units.Counted(l.TopicsStalled, "topic")
	case l.TopicsBehind > 0:
		return "sending " + units.Counted(l.TopicsBehind, "topic")
	}
	return "up to date"
}

var errNotVarve = errors.New("this server is not Varve; Apache Pulsar shows its lag only for a topic, so name one")

func (a admin) links() (links []linkStatus, err error) {
	if err = a.get(linksPath, &links); hasStatus(err, http.StatusNotFound) {
		err = errNotVarve
	}
	return links, err
}

// linksOf needs no more than the right to look at the topic.
func (a admin) linksOf(topic names.Topic) (links []linkStatus, err error) {
	var stats topicStats
	err = a.stats(topic, false, &stats)
	return stats.links(), err
}

type replicatorStats struct {
	// Outbound is nil from Pulsar, which counts only entries and seconds.
	Outbound                                         *bool
	Connected, AcknowledgementsWaiting               bool
	ReplicationDelayInSeconds                        float64
	ReplicationBacklog, ReplicationBacklogInMessages int64
	ReplicationBacklogSize, ReplicationDelayInMillis float64
	StalledReason                                    string
}

func (s topicStats) links() (links []linkStatus) {
	for _, cluster := range slices.Sorted(maps.Keys(s.Replication)) {
		r := s.Replication[cluster]
		if r.Outbound == nil {
			r.ReplicationBacklogInMessages, r.ReplicationDelayInMillis = r.ReplicationBacklog, r.ReplicationDelayInSeconds*1000
			if !r.Connected && r.ReplicationBacklog > 0 {
				r.StalledReason = "it is not connected; Pulsar's log says why"
			}
		}
		if r.AcknowledgementsWaiting {
			r.ReplicationBacklog++
		}
		if r.Outbound == nil || *r.Outbound {
			links = append(links, linkStatus{
				lag:     lag{r.ReplicationBacklogInMessages, r.ReplicationBacklogSize, r.ReplicationDelayInMillis / 1000},
				Cluster: cluster, Problem: r.StalledReason, TopicsBehind: int(min(r.ReplicationBacklog, 1)),
			})
		}
	}
	return links
}

// describeLinks separates columns by tabs.
func describeLinks(links []linkStatus) string {
	var text strings.Builder
	text.WriteString("TO CLUSTER\tLAG\tSIZE\tOLDEST\tSTATE\n")
	for _, l := range links {
		fmt.Fprintf(&text, "%s\t%v\t%s\n", printable(l.Cluster), l.lag, l.state())
	}
	header := "\nTOPIC\tTO CLUSTER\tLAG\tSIZE\tOLDEST\tNOT MOVING BECAUSE\n"
	for _, l := range links {
		for _, t := range l.Worst {
			if t.Stalled == l.Problem && l.Problem != "" {
				t.Stalled = "the link is stalled"
			}
			fmt.Fprintf(&text, "%s%s\t%s\t%v\t%s\n", header, printable(t.Topic), printable(l.Cluster), t.lag, printable(cmp.Or(t.Stalled, "-")))
			header = ""
		}
	}
	return text.String()
}

func newGeoStatus() *cobra.Command {
	var wait time.Duration
	command := adminCommand(&cobra.Command{
		Use:   "status [TOPIC]",
		Short: "Show what other clusters have yet to be sent, and why a link is stalled",
		Long: `Show what each other cluster has yet to confirm, the age of the oldest of that, and
why a link is stalled. For the whole cluster it takes a superuser, tries each link
even if there is nothing to send, and names the topics that are furthest behind.`,
		Example: "  varve geo status\n  varve geo status acme/orders/paid --wait 5m",
		Args:    mayTake(isTopic),
	}, func(server admin, args []string) (answer, error) {
		const pollEvery = 250 * time.Millisecond
		var unsent atomic.Int64
		defer progress.Watch(server.errOut, func() string { return "Waiting, with " + units.Counted(unsent.Load(), "message") + " to send" })()
		for deadline := time.Now().Add(wait); ; time.Sleep(pollEvery) {
			read := server.links
			if len(args) > 0 {
				read = func() ([]linkStatus, error) { return server.linksOf(checkedTopic(args[0])) }
			}
			links, err := read()
			messages := int64(0)
			for _, l := range links {
				messages += l.Messages
			}
			unsent.Store(messages)
			switch behind := slices.ContainsFunc(links, func(l linkStatus) bool { return l.Problem != "" || l.TopicsBehind+l.TopicsStalled > 0 }); {
			case err != nil:
				return answer{}, err
			case len(links) == 0 && wait > 0:
				return answer{}, errors.New("nothing is replicated to another cluster, so there is nothing to wait for")
			case len(links) == 0:
				return answer{"Nothing is replicated to another cluster; `varve geo link` sets that up.\n", orNothing(links)}, nil
			case wait == 0 || !behind:
				return answer{align(describeLinks(links)), links}, nil
			case time.Now().After(deadline):
				return answer{align(describeLinks(links)), links}, fmt.Errorf("not every link is up to date after %v", wait)
			}
		}
	})
	command.Flags().Var(flagvalue.Duration(&wait, 0), "wait", "wait up to this long for every link to be up to date, and fail if one is not")
	return command
}
