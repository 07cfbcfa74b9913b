package cli

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/names"
)

func newTopic() *cobra.Command {
	return newGroup("topic", "Manage topics", newTopicCreate(), newTopicUnload())
}

func topicPath(topic names.Topic) string {
	return "/admin/v2/persistent/" + topic.NamespacePath() + "/" + url.PathEscape(topic.Local)
}

func newTopicCreate() *cobra.Command {
	var (
		adminURL   string
		partitions int64
	)
	command := &cobra.Command{
		Use:     "create TOPIC",
		Short:   "Create a topic",
		Long:    "Create a topic. One without partitions is also created by its first use.",
		Example: "  varve topic create orders --partitions 8",
		Args:    oneTopic,
		RunE: running(func(command *cobra.Command, args []string) error {
			topic, err := names.ParseTopic(args[0])
			if err != nil {
				return err
			}
			path, body, shape := topicPath(topic), "", ""
			if partitions > 0 {
				path, body, shape = path+"/partitions", strconv.FormatInt(partitions, 10), fmt.Sprintf(" with %d partitions", partitions)
			}
			if err := callAdmin(command.Context(), http.MethodPut, adminURL, path, body, nil); err != nil {
				return err
			}
			_, err = fmt.Fprintf(command.OutOrStdout(), "Created %v%s.\n", topic, shape)
			return err
		}),
	}
	addAdminURLFlag(command, &adminURL)
	command.Flags().Var(countValue(&partitions, 0), "partitions", "how many partitions; 0 for a plain topic")
	return command
}

func newTopicUnload() *cobra.Command {
	var adminURL string
	command := &cobra.Command{
		Use:   "unload TOPIC",
		Short: "Close a topic on its broker",
		Long:  "Close a topic on its broker. Nothing is lost, and its clients attach again by themselves.",
		Args:  oneTopic,
		RunE: running(func(command *cobra.Command, args []string) error {
			topic, err := names.ParseTopic(args[0])
			if err == nil {
				err = callAdmin(command.Context(), http.MethodPut, adminURL, topicPath(topic)+"/unload", "", nil)
			}
			if err == nil {
				_, err = fmt.Fprintf(command.OutOrStdout(), "Unloaded %v.\n", topic)
			}
			return err
		}),
	}
	addAdminURLFlag(command, &adminURL)
	return command
}
