package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/internal/units"
)

const linksPath = "/varve/replication"

func newGeo() *cobra.Command {
	return newGroup("geo", "Replicate topics between clusters", newGeoLink(), newGeoUnlink(), newGeoStatus(), newGeoForget())
}

func newGeoUnlink() *cobra.Command {
	return destructiveCommand(&cobra.Command{
		Use:   "unlink TENANT/NAMESPACE CLUSTER",
		Short: "Stop sending a namespace to another cluster",
		Long: `Stop sending a namespace to another cluster, which need not be running. Both keep
what they have. What had not been sent is then kept only as retention says.
To stop the other direction, run this against the other cluster.`,
		Example: "  varve geo unlink acme/orders west --dry-run",
		Args:    takes(isNamespace, isCluster),
	}, func(server admin, args []string) (answer, error) {
		if _, err := server.clustersWithout(args[0], args[1]); err != nil {
			return answer{}, err
		}
		return server.foreseeUnlinking(args[0], args[1])
	}, func(server admin, args []string) (answer, error) {
		clusters, err := server.clustersWithout(args[0], args[1])
		if err != nil {
			return answer{}, err
		}
		return server.change(http.MethodPost, replicationPath(args[0]), asJSON(clusters), "%s is no longer sent to %s, apart from any topic with a list of its own.", args[0], args[1])
	})
}

func (a admin) clustersWithout(namespace, cluster string) (clusters []string, err error) {
	if err := a.get(replicationPath(namespace), &clusters); err != nil {
		return nil, err
	} else if !slices.Contains(clusters, cluster) {
		return nil, coded(exitNotFound, fmt.Errorf("%s is not replicated to %s; its clusters are %s", namespace, cluster, listed(clusters)))
	}
	return slices.DeleteFunc(clusters, func(other string) bool { return other == cluster }), a.checkUnlinking(cluster)
}

// foreseeUnlinking asks each topic, since the link's own status is of every namespace.
func (a admin) foreseeUnlinking(namespace, cluster string) (answer, error) {
	const maxExamined = 2000
	defer a.showWaiting()()
	topics, err := a.topics(namespace)
	if err != nil {
		return answer{}, err
	}
	unsent := make([]topicLag, min(len(topics), maxExamined))
	var asking *errgroup.Group
	asking, a.ctx = errgroup.WithContext(a.ctx)
	asking.SetLimit(parallelReads)
	for i := range unsent {
		asking.Go(func() (err error) {
			unsent[i].Topic = topics[i].Topic
			unsent[i].lag, err = a.unsentByNamespace(checkedTopic(topics[i].Topic), cluster)
			return err
		})
	}
	if err := asking.Wait(); err != nil {
		return answer{}, err
	}
	unsent = slices.DeleteFunc(unsent, func(t topicLag) bool { return t.Messages == 0 })
	slices.SortStableFunc(unsent, func(a, b topicLag) int { return cmp.Compare(b.Messages, a.Messages) })
	table, messages := "", int64(0)
	for i, t := range unsent {
		if messages += t.Messages; i < maxRowsShown {
			table = cmp.Or(table, "\nTOPIC\tUNSENT\tSIZE\tOLDEST\n") + fmt.Sprintf("%s\t%v\n", printable(t.Topic), t.lag)
		}
	}
	summary := []string{fmt.Sprintf("Leaves %s unsent to %s, to be kept here only as retention says.", units.Counted(messages, "message"), cluster)}
	if len(topics) > maxExamined {
		summary = append(summary, fmt.Sprintf("May also leave messages of %s, which were too many to look into.", units.Counted(len(topics)-maxExamined, "more topic")))
	}
	return forecast(fmt.Sprintf("unlinking %s from %s", namespace, cluster), summary...).followedBy(align(table)).with("unsentMessages", messages).with("topics", unsent), nil
}

// unsentByNamespace is nothing for a topic that has a list of its own.
func (a admin) unsentByNamespace(topic names.Topic, cluster string) (lag, error) {
	links, err := a.linksOf(topic)
	at := slices.IndexFunc(links, func(l linkStatus) bool { return l.Cluster == cluster })
	if hasStatus(err, http.StatusNotFound) {
		return lag{}, nil // It has been deleted meanwhile.
	} else if err != nil || at < 0 || links[at].Messages == 0 {
		return lag{}, err
	}
	// Apache Pulsar cannot be asked, so there every topic counts.
	if own, _ := a.policy(policy.Target(topic), replicationPolicy); own.Level == policy.Topic.String() {
		return lag{}, nil
	}
	return links[at].lag, nil
}

// checkUnlinking guards a Pulsar, which deletes a namespace's topics when it is taken off its own list.
func (a admin) checkUnlinking(cluster string) error {
	settings, err := a.brokerSettings()
	if err == nil && settings.ClusterName == cluster {
		return fmt.Errorf("the cluster at %v is %s itself; name the one that it sends to", a.url, cluster)
	} else if err == nil {
		return nil
	}
	if _, linksErr := a.links(); errors.Is(linksErr, errNotVarve) {
		return fmt.Errorf("cannot make sure that the cluster at %v is not %s itself: %w", a.url, cluster, err)
	}
	return nil
}

func newGeoForget() *cobra.Command {
	return destructiveCommand(&cobra.Command{
		Use:   "forget TOPIC CLUSTER",
		Short: "Take whatever a cluster sends to a topic next for new",
		Long: `Take whatever a cluster sends to a topic next for new. A topic remembers the last
position that it stored from each cluster, and drops what is not later. Use this
when the sender's positions have gone back, as those of a rebuilt Pulsar do.
Messages that are on their way meanwhile may be stored twice.`,
		Example: "  varve geo forget acme/orders/paid west",
		Args:    takes(isTopic, isCluster),
	}, func(server admin, args []string) (answer, error) {
		topic := checkedTopic(args[0])
		return forecast(fmt.Sprintf("having %v forget %s", topic, args[1]),
			"Forgets the last position that it stored from that cluster, if it has one. No message is deleted.",
			"Stores whatever that cluster sends next, even if it has it already."), server.stats(topic, false, nil)
	}, func(server admin, args []string) (answer, error) {
		topic := checkedTopic(args[0])
		return server.change(http.MethodDelete, topicPath(topic)+"/origins/"+url.PathEscape(args[1]), "", "%v has forgotten how far %s had got.", topic, args[1])
	})
}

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
		defer watch(server.progress, func() string { return "Waiting, with " + units.Counted(unsent.Load(), "message") + " to send" })()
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
	command.Flags().Var(durationValue(&wait, 0), "wait", "wait up to this long for every link to be up to date, and fail if one is not")
	return command
}

func newSubscriptionReplicate() *cobra.Command {
	var off bool
	command := subscriptionCommand(&cobra.Command{
		Use:     "replicate TOPIC SUBSCRIPTION",
		Short:   "Send a subscription's acknowledgements to the topic's other clusters",
		Example: "  varve subscription replicate orders billing",
	}, func(server admin, s subscription) (answer, error) {
		now := map[bool]string{false: "now", true: "no longer"}[off]
		return server.change(http.MethodPost, s.path()+"/replicatedSubscriptionStatus", asJSON(!off), "The acknowledgements of %v are %s replicated.", s, now)
	})
	command.Flags().BoolVar(&off, "off", false, "stop sending them")
	return command
}
