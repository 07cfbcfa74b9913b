package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/names"
)

const (
	adminTimeout  = 30 * time.Second
	maxReplyBytes = 64 << 20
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

func addAdminURLFlag(command *cobra.Command, target *endpoint) {
	command.Flags().Var(urlValue(target, adminProtocol), "admin-url", "the server's HTTP address, as http:// or https://")
}

// admin is a command's way to the server's admin routes.
type admin struct {
	ctx    context.Context
	client *http.Client
	url    endpoint
	access *access
}

// adminCommand gives a command its --admin-url and credentials, and prints what run returns, even if it then failed.
func adminCommand(command *cobra.Command, run func(server admin, args []string) (string, error)) *cobra.Command {
	var adminURL endpoint
	addAdminURLFlag(command, &adminURL)
	access := addAccessFlags(command)
	command.RunE = running(func(command *cobra.Command, args []string) error {
		output, err := run(admin{command.Context(), access.adminClient(), adminURL.settled(access.wantsTLS()), access}, args)
		_, printErr := io.WriteString(command.OutOrStdout(), output)
		return cmp.Or(err, printErr)
	})
	return command
}

// refusedError is the server's reason. Where that is in Pulsar's words, Detail says more.
type refusedError struct {
	status         int
	Reason, Detail string
}

func (e *refusedError) Error() string { return printable(cmp.Or(e.Detail, e.Reason)) }

func hasStatus(err error, status int) bool {
	refused, ok := errors.AsType[*refusedError](err)
	return ok && refused.status == status
}

func (a admin) send(method, path, body string) (http.Header, []byte, error) {
	ctx, cancel := context.WithTimeout(a.ctx, adminTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, a.url.String()+path, strings.NewReader(body))
	if err != nil {
		return nil, nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if err := a.access.authorize(request); err != nil {
		return nil, nil, err
	}
	response, err := a.client.Do(request)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, nil, fmt.Errorf("%s gave no answer in %v; the command may have been carried out in part", a.url, adminTimeout)
	} else if err != nil {
		return nil, nil, unreachable(a.url, err)
	}
	defer func() { _ = response.Body.Close() }()
	reply, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxReplyBytes))
	if err != nil {
		return nil, nil, fmt.Errorf("cannot read an answer of at most %d bytes from %s: %w", maxReplyBytes, a.url, err)
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response.Header, reply, nil
	}
	refused := &refusedError{status: response.StatusCode}
	_ = json.Unmarshal(reply, refused) // What is not ours gives no reason.
	switch {
	case refused.status == http.StatusUnauthorized:
		return nil, nil, a.access.refused(a.url, cmp.Or(refused.Reason, response.Status))
	case refused.Reason == "":
		refused.Reason = fmt.Sprintf("%s answered %s", a.url, response.Status)
	}
	return nil, nil, refused
}

// call decodes the answer into reply, unless that is nil.
func (a admin) call(method, path, body string, reply any) error {
	_, answer, err := a.send(method, path, body)
	if err != nil || reply == nil {
		return err
	}
	if err := json.Unmarshal(answer, reply); err != nil {
		return fmt.Errorf("%s did not answer as a Varve server does: %w", a.url, err)
	}
	return nil
}

func (a admin) get(path string, reply any) error { return a.call(http.MethodGet, path, "", reply) }

// change returns a line that says what was done.
func (a admin) change(method, path, body, format string, args ...any) (string, error) {
	if err := a.call(method, path, body, nil); err != nil {
		return "", err
	}
	return fmt.Sprintf(format+"\n", args...), nil
}

// asJSON takes only text and whole numbers, and lists, maps and structs of those, which cannot fail.
func asJSON(body any) string {
	encoded, _ := json.Marshal(body)
	return string(encoded)
}

// partitions is zero for a plain topic.
func (a admin) partitions(topic names.Topic) (int, error) {
	var metadata struct{ Partitions int }
	err := a.get(topicPath(topic)+"/partitions", &metadata)
	return metadata.Partitions, err
}

func topicPath(topic names.Topic) string { return "/admin/v2/" + escapedTopic(topic) }

func escapedTopic(topic names.Topic) string {
	return topic.Domain() + "/" + topic.NamespacePath() + "/" + url.PathEscape(topic.Local)
}

func subscriptionPath(topic names.Topic, name string) string {
	return topicPath(topic) + "/subscription/" + escapedSubscription(name)
}

// escapedSubscription encodes the name twice, as Pulsar's admin clients do.
func escapedSubscription(name string) string { return url.QueryEscape(url.QueryEscape(name)) }
