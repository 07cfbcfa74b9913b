package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/names"
)

const adminTimeout = 30 * time.Second

func newTopic() *cobra.Command {
	command := &cobra.Command{
		Use: "topic", Short: "Manage topics", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(newTopicCreate())
	return command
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
			path, body, shape := "/admin/v2/persistent/"+topic.NamespacePath()+"/"+url.PathEscape(topic.Local), "", ""
			if partitions > 0 {
				path, body, shape = path+"/partitions", strconv.FormatInt(partitions, 10), fmt.Sprintf(" with %d partitions", partitions)
			}
			if err := callAdmin(command.Context(), http.MethodPut, adminURL, path, body); err != nil {
				return err
			}
			_, err = fmt.Fprintf(command.OutOrStdout(), "Created %v%s.\n", topic, shape)
			return err
		}),
	}
	command.Flags().Var(urlValue(&adminURL, "http", defaultHTTPAddr), "admin-url", "the server's HTTP address")
	command.Flags().Var(countValue(&partitions, 0), "partitions", "how many partitions; 0 for a plain topic")
	return command
}

func callAdmin(ctx context.Context, method, adminURL, path, body string) error {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, adminURL+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return unreachable(adminURL, "--admin-url", err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode < http.StatusMultipleChoices {
		return nil
	}
	var refusal struct{ Reason string }
	if json.NewDecoder(io.LimitReader(response.Body, 64<<10)).Decode(&refusal) != nil || refusal.Reason == "" {
		return fmt.Errorf("%s answered %s", adminURL, response.Status)
	}
	return errors.New(refusal.Reason)
}
