package cli

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/names"
)

func newTopic() *cobra.Command { return newGroup("topic", "Manage topics", newTopicCreate()) }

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
			path, body, shape := "/admin/v2/persistent/"+topic.NamespacePath()+"/"+url.PathEscape(topic.Local), "", ""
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
