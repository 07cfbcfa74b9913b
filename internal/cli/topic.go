package cli

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/units"
)

func newTopic() *cobra.Command {
	return newGroup("topic", "Manage topics", newTopicList(), newTopicCreate(), newTopicDelete(), newTopicStats(),
		newTopicPeek(), newTopicGet(), newTopicFind(), newTopicGrow(), newTopicTerminate(), newTopicUnload(), newTopicOffload(), newTopicCompact(),
		newTopicPermissions(), newTopicGrant(), newTopicRevoke())
}

func newTopicList() *cobra.Command {
	return adminCommand(&cobra.Command{
		Use:   "list [TENANT/NAMESPACE]",
		Short: "List a namespace's topics",
		Long:  "List the topics of a namespace, which is " + defaultNamespace + " unless one is named.",
		Args: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			return takes(isNamespace)(command, args)
		},
	}, func(server admin, args []string) (string, error) {
		namespace := append(args, defaultNamespace)[0]
		var all, partitioned []string
		for _, domain := range []names.Topic{{}, {Volatile: true}} {
			var plainHere, partitionedHere []string
			path := "/admin/v2/" + domain.Domain() + "/" + namespace
			if err := server.get(path, &plainHere); err != nil {
				return "", err
			}
			if err := server.get(path+"/partitioned", &partitionedHere); err != nil {
				return "", err
			}
			all, partitioned = append(all, plainHere...), append(partitioned, partitionedHere...)
		}
		return describeTopics(namespace, all, partitioned), nil
	})
}

// describeTopics folds partitions into their topics.
func describeTopics(namespace string, all, partitioned []string) string {
	counts := map[string]int{}
	for _, name := range partitioned {
		counts[name] = 0
	}
	var plain []string
	for _, name := range all {
		parent, _, isPartition := checkedTopic(name).Partition()
		if _, known := counts[parent.String()]; isPartition && known {
			counts[parent.String()]++
		} else {
			plain = append(plain, name)
		}
	}
	topics := slices.AppendSeq(plain, maps.Keys(counts))
	if len(topics) == 0 {
		return namespace + " has no topics.\n"
	}
	slices.Sort(topics)
	var text strings.Builder
	text.WriteString("TOPIC\tPARTITIONS\n")
	for _, name := range topics {
		count := "-"
		if counts[name] > 0 {
			count = strconv.Itoa(counts[name])
		}
		fmt.Fprintf(&text, "%s\t%s\n", printable(name), count)
	}
	return align(text.String())
}

func newTopicCreate() *cobra.Command {
	var partitions int64
	command := adminCommand(&cobra.Command{
		Use:     "create TOPIC",
		Short:   "Create a topic",
		Long:    "Create a topic. One without partitions is also created by its first use.",
		Example: "  varve topic create orders --partitions 8",
		Args:    oneTopic,
	}, func(server admin, args []string) (string, error) {
		topic := checkedTopic(args[0])
		if partitions == 0 {
			return server.change(http.MethodPut, topicPath(topic), "", "Created %v.", topic)
		}
		return server.change(http.MethodPut, topicPath(topic)+"/partitions", fmt.Sprint(partitions), "Created %v with %s.", topic, units.Counted(partitions, "partition"))
	})
	command.Flags().Var(countValue(&partitions, 0), "partitions", "how many partitions; 0 for a plain topic")
	return command
}

func newTopicDelete() *cobra.Command {
	var force bool
	command := adminCommand(&cobra.Command{
		Use:   "delete TOPIC",
		Short: "Delete a topic, with its messages, subscriptions and policies",
		Args:  oneTopic,
	}, func(server admin, args []string) (string, error) {
		topic := checkedTopic(args[0])
		partitions, err := server.partitions(topic)
		if err != nil {
			return "", err
		}
		path := topicPath(topic)
		if partitions > 0 {
			path += "/partitions"
		}
		done, err := server.change(http.MethodDelete, fmt.Sprint(path, "?force=", force), "", "Deleted %v.", topic)
		return done, suggestForce(err)
	})
	command.Flags().BoolVar(&force, "force", false, "disconnect its clients; one that comes back creates the topic anew")
	return command
}

func suggestForce(err error) error {
	if hasStatus(err, http.StatusPreconditionFailed) {
		return fmt.Errorf("%w; stop them, or add --force", err)
	}
	return err
}

func newTopicGrow() *cobra.Command {
	var partitions int64
	command := adminCommand(&cobra.Command{
		Use:   "grow TOPIC --partitions N",
		Short: "Add partitions to a partitioned topic",
		Long: `Add partitions to a partitioned topic. They have its subscriptions from their first
message. Keys move to other partitions, so a key's order is not kept across the change.`,
		Args: oneTopic,
	}, func(server admin, args []string) (string, error) {
		topic := checkedTopic(args[0])
		return server.change(http.MethodPost, topicPath(topic)+"/partitions", fmt.Sprint(partitions), "%v now has %s.", topic, units.Counted(partitions, "partition"))
	})
	command.Flags().Var(countValue(&partitions, 1), "partitions", "how many it is to have in all")
	command.MarkFlagsOneRequired("partitions")
	return command
}

func newTopicTerminate() *cobra.Command {
	return adminCommand(&cobra.Command{
		Use:   "terminate TOPIC",
		Short: "Refuse all further messages, for good",
		Long:  "Refuse all further messages, for good. What the topic holds can still be consumed.",
		Args:  oneTopic,
	}, func(server admin, args []string) (string, error) {
		topic := checkedTopic(args[0])
		partitions, err := server.partitions(topic)
		path := topicPath(topic) + "/terminate"
		if partitions > 0 {
			path += "/partitions"
		}
		if err != nil {
			return "", err
		}
		return server.change(http.MethodPost, path, "", "Terminated %v.", topic)
	})
}

func newTopicUnload() *cobra.Command {
	return adminCommand(&cobra.Command{
		Use:   "unload TOPIC",
		Short: "Close a topic on its broker",
		Long:  "Close a topic on its broker. Nothing is lost, and its clients attach again by themselves.",
		Args:  oneTopic,
	}, func(server admin, args []string) (string, error) {
		topic := checkedTopic(args[0])
		return server.change(http.MethodPut, topicPath(topic)+"/unload", "", "Unloaded %v.", topic)
	})
}
