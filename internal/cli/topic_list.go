package cli

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/names"
)

type listedTopic struct {
	Topic      string `json:"topic"`
	Partitions int    `json:"partitions"`
}

// topics lists a namespace's by Pulsar's routes, and folds partitions into their topics.
func (a admin) topics(namespace string) (topics []listedTopic, err error) {
	counts := map[string]int{}
	for _, domain := range []names.Topic{{}, {Volatile: true}} {
		var all, partitioned []string
		path := "/admin/v2/" + domain.Domain() + "/" + namespace
		if err := a.get(path, &all); err != nil {
			return nil, err
		} else if err := a.get(path+"/partitioned", &partitioned); err != nil {
			return nil, err
		}
		for _, name := range partitioned {
			counts[name] = 0
		}
		for _, name := range all {
			parent, _, isPartition := checkedTopic(name).Partition()
			if _, known := counts[parent.String()]; isPartition && known {
				counts[parent.String()]++
			} else {
				topics = append(topics, listedTopic{Topic: name})
			}
		}
	}
	for name, count := range counts {
		topics = append(topics, listedTopic{name, count})
	}
	slices.SortFunc(topics, func(a, b listedTopic) int { return cmp.Compare(a.Topic, b.Topic) })
	return topics, nil
}

// searchTopics looks in a namespace, or with none anywhere. A server that cannot search lists one namespace.
func (a admin) searchTopics(namespace, text string, limit int) ([]listedTopic, error) {
	var found struct{ Topics []listedTopic }
	err := a.get("/varve/topics?"+url.Values{"in": {namespace}, "search": {text}, "limit": {fmt.Sprint(limit)}}.Encode(), &found)
	if !hasStatus(err, http.StatusNotFound) {
		return found.Topics, err
	}
	all, err := a.topics(cmp.Or(namespace, defaultNamespace))
	all = slices.DeleteFunc(all, func(t listedTopic) bool { return !strings.HasPrefix(checkedTopic(t.Topic).Local, text) })
	return all[:min(len(all), limit)], err
}

func newTopicList() *cobra.Command {
	return adminCommand(&cobra.Command{
		Use:     "list [TENANT/NAMESPACE]",
		Short:   "List a namespace's topics",
		Long:    "List the topics of a namespace, which is " + defaultNamespace + " unless one is named.",
		Example: "  varve topic list\n  varve topic list acme/orders -o json",
		Args:    mayTake(isNamespace),
	}, func(server admin, args []string) (answer, error) {
		namespace := append(args, defaultNamespace)[0]
		topics, err := server.topics(namespace)
		if err != nil {
			return answer{}, err
		}
		var text strings.Builder
		text.WriteString("TOPIC\tPARTITIONS\n")
		for _, t := range topics {
			count := "-"
			if t.Partitions > 0 {
				count = strconv.Itoa(t.Partitions)
			}
			fmt.Fprintf(&text, "%s\t%s\n", printable(t.Topic), count)
		}
		if len(topics) == 0 {
			return answer{namespace + " has no topics.\n", orNothing(topics)}, nil
		}
		return answer{align(text.String()), topics}, nil
	})
}
