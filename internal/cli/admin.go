package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

const (
	adminTimeout  = 30 * time.Second
	maxReplyBytes = 16 << 20
)

// newGroup is a command that only holds others.
func newGroup(name, short string, commands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{
		Use: name, Short: short, Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	group.AddCommand(commands...)
	return group
}

func addAdminURLFlag(command *cobra.Command, target *string) {
	command.Flags().Var(urlValue(target, "http", defaultHTTPAddr), "admin-url", "the server's HTTP address")
}

// callAdmin decodes the answer into reply, unless that is nil.
func callAdmin(ctx context.Context, method, adminURL, path, body string, reply any) error {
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
		if reply == nil {
			return nil
		}
		return json.NewDecoder(io.LimitReader(response.Body, maxReplyBytes)).Decode(reply)
	}
	var refusal struct{ Reason string }
	if json.NewDecoder(io.LimitReader(response.Body, maxReplyBytes)).Decode(&refusal) != nil || refusal.Reason == "" {
		return fmt.Errorf("%s answered %s", adminURL, response.Status)
	}
	return errors.New(refusal.Reason)
}
