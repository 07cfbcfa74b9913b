package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/internal/units"
)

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
