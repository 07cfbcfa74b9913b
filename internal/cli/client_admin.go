package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/cli/progress"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/queuewire"
)

const (
	adminTimeout  = 30 * time.Second
	maxReplyBytes = 64 << 20
)

func addAdminURLFlag(command *cobra.Command, target *endpoint) {
	command.Flags().Var(urlValue(target, adminProtocol), adminURLFlag, "the server's HTTP address, as http:// or https://; or several, with commas")
	mark(command, connectionMark, adminURLFlag)
}

// admin is a command's way to the server's admin routes.
type admin struct {
	ctx     context.Context
	client  *http.Client
	url     endpoint
	access  *access
	timeout time.Duration
	// readOnly refuses every request that could change anything.
	readOnly bool
	// chosen is the one of several addresses that is in use.
	chosen *atomic.Pointer[endpoint]
	// errOut takes progress.
	errOut io.Writer
}

func (a *access) admin(ctx context.Context, server endpoint) admin {
	return admin{
		ctx: ctx, client: a.adminClient(), url: server.settled(a.wantsTLS()), access: a, timeout: adminTimeout,
		chosen: &atomic.Pointer[endpoint]{}, errOut: io.Discard,
	}
}

// adminRun is the work of a command that asks a server.
type adminRun func(server admin, args []string) (answer, error)

// adminCommand gives a command its --admin-url, credentials and -o.
func adminCommand(command *cobra.Command, run adminRun) *cobra.Command {
	var adminURL endpoint
	addAdminURLFlag(command, &adminURL)
	access, timeout := addAccessFlags(command), adminTimeout
	command.Flags().Var(flagvalue.Duration(&timeout, time.Millisecond), "timeout", "how long to wait for each answer")
	mark(command, connectionMark, "timeout")
	return answering(command, func(command *cobra.Command, args []string) (answer, error) {
		server := access.admin(command.Context(), adminURL)
		server.timeout, server.readOnly, server.errOut = timeout, isDryRun(command), command.ErrOrStderr()
		return run(server, args)
	})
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

// choose finds a server before the request is sent, since one that changes something cannot be tried on a second.
func (a admin) choose(ctx context.Context) (endpoint, error) {
	if len(a.url.members()) == 1 {
		return a.url, nil
	} else if chosen := a.chosen.Load(); chosen != nil {
		return *chosen, nil
	}
	asking, cancel := context.WithTimeoutCause(ctx, dialTimeout, silence(a.url, dialTimeout))
	defer cancel()
	var unready atomic.Pointer[endpoint]
	live, err := a.url.thoseThatAnswer(asking, 0, func(ctx context.Context, member endpoint) error {
		response, err := a.do(ctx, member, http.MethodGet, "/readyz", "")
		if err != nil {
			return err
		} else if _ = response.Body.Close(); response.StatusCode >= http.StatusInternalServerError {
			unready.Store(&member)
			return errors.New("it is not ready")
		}
		return nil
	})
	chosen := unready.Load() // It can still say what is wrong.
	if err == nil {
		chosen = &live.members()[0]
	} else if chosen == nil {
		return a.url, err
	}
	a.chosen.Store(chosen)
	return *chosen, nil
}

func (a admin) do(ctx context.Context, server endpoint, method, path, body string) (*http.Response, error) {
	if a.readOnly && method != http.MethodGet {
		return nil, fmt.Errorf("a dry run may not send %s %s", method, path)
	}
	var sent atomic.Bool // The last request of those that redirects lead to.
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GetConn: func(string) { sent.Store(false) }, WroteHeaders: func() { sent.Store(true) }})
	request, err := http.NewRequestWithContext(traced, method, server.String()+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if err := a.access.authorize(request); err != nil {
		return nil, err
	}
	response, err := a.client.Do(request)
	switch {
	case err == nil:
		return response, nil
	case ctx.Err() == nil && method != http.MethodGet && sent.Load() && hungUp(err):
		return nil, fmt.Errorf("%w; the command may have been carried out", unreachable(server, err))
	case ctx.Err() == nil:
		return nil, unreachable(server, err)
	case method == http.MethodGet:
		return nil, context.Cause(ctx)
	}
	return nil, fmt.Errorf("%w; the command may have been carried out in part", context.Cause(ctx))
}

// open returns a response that is no refusal.
func (a admin) open(ctx context.Context, method, path, body string) (*http.Response, error) {
	server, err := a.choose(ctx)
	if err != nil {
		return nil, err
	}
	response, err := a.do(ctx, server, method, path, body)
	if err != nil {
		a.chosen.Store(nil)
		return nil, err
	} else if response.StatusCode < http.StatusMultipleChoices {
		return response, nil
	}
	defer func() { _ = response.Body.Close() }()
	refused := &refusedError{status: response.StatusCode}
	_ = json.NewDecoder(io.LimitReader(response.Body, maxReplyBytes)).Decode(refused) // What is not ours gives no reason.
	switch {
	case refused.status == http.StatusUnauthorized:
		return nil, a.access.refused(server, cmp.Or(refused.Reason, response.Status))
	case refused.Reason == "":
		refused.Reason = fmt.Sprintf("%s answered %s", server, response.Status)
	}
	return nil, refused
}

func (a admin) send(method, path, body string) (http.Header, []byte, error) {
	ctx, cancel := context.WithTimeoutCause(a.ctx, a.timeout, fmt.Errorf("%w; --timeout gives it longer", silence(a.url, a.timeout)))
	defer cancel()
	response, err := a.open(ctx, method, path, body)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = response.Body.Close() }()
	reply, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxReplyBytes))
	if err != nil {
		return nil, nil, cmp.Or(context.Cause(ctx), fmt.Errorf("cannot read an answer of at most %d bytes from %s: %w", maxReplyBytes, a.url, err))
	}
	return response.Header, reply, nil
}

// call decodes the answer into reply, unless that is nil.
func (a admin) call(method, path, body string, reply any) error {
	_, encoded, err := a.send(method, path, body)
	if err != nil || reply == nil {
		return err
	}
	if err := json.Unmarshal(encoded, reply); err != nil {
		return fmt.Errorf("%s did not answer as a Varve server does: %w; check %s", a.url, err, a.url.flag)
	}
	return nil
}

func (a admin) get(path string, reply any) error { return a.call(http.MethodGet, path, "", reply) }

// verbatim is the part of an answer that the text needs, and the whole of it for -o json.
type verbatim[T any] struct {
	part  T
	whole json.RawMessage
}

func (v *verbatim[T]) UnmarshalJSON(encoded []byte) error {
	v.whole = append(json.RawMessage{}, encoded...)
	return json.Unmarshal(encoded, &v.part)
}

func (v verbatim[T]) MarshalJSON() ([]byte, error) { return v.whole, nil }

// change returns a line that says what was done.
func (a admin) change(method, path, body, format string, args ...any) (answer, error) {
	defer a.showWaiting()()
	if err := a.call(method, path, body, nil); err != nil {
		return answer{}, err
	}
	return said(format, args...), nil
}

func (a admin) showWaiting() (stop func()) {
	return progress.Watch(a.errOut, func() string { return "Waiting for " + a.url.String() })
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

// parts is a topic's partitions, or a plain topic itself.
func (a admin) parts(topic names.Topic) ([]names.Topic, error) {
	count, err := a.partitions(topic)
	if count <= 0 {
		return []names.Topic{topic}, err
	}
	var parts []names.Topic
	for i := range int32(count) {
		part, _ := topic.PartitionName(i) // The server has checked it.
		parts = append(parts, part)
	}
	return parts, err
}

// list prints a name on each line.
func (a admin) list(path, ifEmpty string) (answer, error) {
	var all []string
	if err := a.get(path, &all); err != nil {
		return answer{}, err
	}
	return nameList(all, ifEmpty), nil
}

// follow makes a scan's calls, and shows its progress if it takes more than one for a partition.
func (a admin) follow(method, path string, query url.Values, limit int64, each func(queuewire.Page) error) error {
	var bar *progress.Bar
	endBar := func() {
		if bar != nil {
			bar.Erase()
		}
	}
	defer endBar()
	partition := uint32(0)
	return queuewire.Follow(query, limit, func(query url.Values) (page queuewire.Page, err error) {
		return page, a.call(method, path+"?"+query.Encode(), "", &page)
	}, func(page queuewire.Page) error {
		if endBar(); page.Partition != partition {
			bar, partition = nil, page.Partition
		}
		if bar == nil && page.LeftBytes > 0 {
			if bar = progress.NewBar(a.errOut, page.ScannedBytes+page.LeftBytes); page.Partitions > 1 {
				bar.Label = fmt.Sprintf("partition %d of %d  ", page.Partition+1, page.Partitions)
			}
			bar.Began = bar.Began.Add(-time.Second) // That is about what the first page took.
		}
		err := each(page)
		if bar != nil {
			bar.Show(page.LeftBytes)
		}
		return err
	})
}
