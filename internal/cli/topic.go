package cli

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/internal/preview"
	"github.com/varve-io/varve/internal/units"
)

func newTopic() *cobra.Command {
	return newGroup("topic", "Manage topics", newTopicList(), newTopicCreate(), newTopicDelete(), newTopicStats(),
		newTopicPeek(), newTopicGet(), newTopicFind(), newTopicGrow(), newTopicTerminate(), newTopicUnload(), newTopicOffload(), newTopicCompact(),
		newTopicPermissions(), newTopicGrant(), newTopicRevoke())
}

func newTopicCreate() *cobra.Command {
	var partitions int64
	command := adminCommand(&cobra.Command{
		Use:     "create TOPIC",
		Short:   "Create a topic",
		Long:    "Create a topic. One without partitions is also created by its first use.",
		Example: "  varve topic create orders --partitions 8",
		Args:    takes(isTopic),
	}, func(server admin, args []string) (answer, error) {
		topic := checkedTopic(args[0])
		if partitions == 0 {
			return server.change(http.MethodPut, topicPath(topic), "", "Created %v.", topic)
		}
		return server.change(http.MethodPut, topicPath(topic)+"/partitions", fmt.Sprint(partitions), "Created %v with %s.", topic, units.Counted(partitions, "partition"))
	})
	command.Flags().Var(flagvalue.Count(&partitions, 0), "partitions", "how many partitions; 0 for a plain topic")
	return command
}

func newTopicDelete() *cobra.Command {
	var force bool
	command := destructiveCommand(&cobra.Command{
		Use:     "delete TOPIC",
		Short:   "Delete a topic, with its messages, subscriptions and policies",
		Example: "  varve topic delete orders --dry-run",
		Args:    takes(isTopic),
	}, func(server admin, args []string) (answer, error) {
		topic := checkedTopic(args[0])
		return server.foreseeDeletion(topic.String(), policy.Target(topic), "", force, func(e preview.Effect) string {
			if e.Clients == 0 && e.Stranded > 0 {
				return units.Counted(e.Stranded, "message") + " on the way to another cluster or topic"
			}
			return having(e.Clients, "client")
		})
	}, func(server admin, args []string) (answer, error) {
		topic := checkedTopic(args[0])
		partitions, err := server.partitions(topic)
		if err != nil {
			return answer{}, err
		}
		path := topicPath(topic)
		if partitions > 0 {
			path += "/partitions"
		}
		done, err := server.change(http.MethodDelete, fmt.Sprint(path, "?force=", force), "", "Deleted %v.", topic)
		return done, suggestForce(err)
	})
	command.Flags().BoolVar(&force, "force", false, "give up what has yet to reach another cluster or topic, and disconnect its clients; one that comes back creates the topic anew")
	return command
}

func suggestForce(err error) error {
	if !hasStatus(err, http.StatusPreconditionFailed) {
		return err
	} else if strings.Contains(err.Error(), "yet to reach") {
		return coded(exitConflict, fmt.Errorf("%w; wait for those, or give them up with --force", err))
	}
	return coded(exitConflict, fmt.Errorf("%w; stop them, or add --force", err))
}

func newTopicGrow() *cobra.Command {
	var partitions int64
	command := adminCommand(&cobra.Command{
		Use:   "grow TOPIC --partitions N",
		Short: "Add partitions to a partitioned topic",
		Long: `Add partitions to a partitioned topic. They have its subscriptions from their first
message. Keys move to other partitions, so a key's order is not kept across the change.`,
		Example: "  varve topic grow orders --partitions 16",
		Args:    takes(isTopic),
	}, func(server admin, args []string) (answer, error) {
		topic := checkedTopic(args[0])
		return server.change(http.MethodPost, topicPath(topic)+"/partitions", fmt.Sprint(partitions), "%v now has %s.", topic, units.Counted(partitions, "partition"))
	})
	command.Flags().Var(flagvalue.Count(&partitions, 1), "partitions", "how many it is to have in all")
	command.MarkFlagsOneRequired("partitions")
	return command
}

func newTopicTerminate() *cobra.Command {
	return destructiveCommand(&cobra.Command{
		Use:     "terminate TOPIC",
		Short:   "Refuse all further messages, for good",
		Long:    "Refuse all further messages, for good. What the topic holds can still be consumed.",
		Example: "  varve topic terminate orders --dry-run",
		Args:    takes(isTopic),
	}, func(server admin, args []string) (answer, error) {
		topic, stats := checkedTopic(args[0]), topicStats{}
		err := server.stats(topic, false, &stats)
		var producers []string
		for _, p := range stats.Publishers {
			producers = append(producers, p.ProducerName)
		}
		producers = slices.Compact(slices.Sorted(slices.Values(producers)))
		summary := fmt.Sprintf("Refuses all further messages, for good. It has %s, at %.1f msg/s.", units.Counted(len(producers), "producer"), stats.MsgRateIn)
		if stats.Terminated {
			summary = "Does nothing, since it is terminated already."
		}
		return forecast(fmt.Sprint("terminating ", topic), summary, "Keeps the "+units.Roughly(stats.StorageSize)+" that it holds.").with("producers", orNothing(producers)), err
	}, func(server admin, args []string) (answer, error) {
		topic := checkedTopic(args[0])
		partitions, err := server.partitions(topic)
		path := topicPath(topic) + "/terminate"
		if partitions > 0 {
			path += "/partitions"
		}
		if err != nil {
			return answer{}, err
		}
		return server.change(http.MethodPost, path, "", "Terminated %v.", topic)
	})
}

func newTopicUnload() *cobra.Command {
	return adminCommand(&cobra.Command{
		Use:     "unload TOPIC",
		Short:   "Close a topic on its broker",
		Long:    "Close a topic on its broker. Nothing is lost, and its clients attach again by themselves.",
		Example: "  varve topic unload orders",
		Args:    takes(isTopic),
	}, func(server admin, args []string) (answer, error) {
		topic := checkedTopic(args[0])
		return server.change(http.MethodPut, topicPath(topic)+"/unload", "", "Unloaded %v.", topic)
	})
}

// wantPlain refuses a partitioned topic for something that only one log has.
func (a admin) wantPlain(topic names.Topic, what string) error {
	partitions, err := a.partitions(topic)
	if partitions > 0 {
		first, _ := topic.PartitionName(0) // The server has checked it.
		return fmt.Errorf("%v has %s, and %s is of only one; name that one, as in %s", topic, units.Counted(partitions, "partition"), what, shellWord(first.String()))
	}
	return err
}
