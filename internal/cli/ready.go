package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/metastore"
)

func newReady() *cobra.Command {
	var adminURL endpoint
	var wait time.Duration
	timeout := 3 * time.Second
	command := &cobra.Command{
		Use:   "ready",
		Short: "Exit with 0 if a server is ready",
		Long: `Ask a server's /readyz, and exit with 0 if it is ready, or else with 1. It is a
health check for an image that has no other program. Of several, each must be ready.

Name the --http-addr of a standalone server, a broker or a bookie, or the
--listen-addr of a metastore, which is ready while it has a majority. With TLS,
a metastore answers only to a member's --tls-cert.`,
		Example: "  varve ready --admin-url 127.0.0.1:8000\n  varve standalone &\n  varve ready --wait 30s",
		Args:    cobra.NoArgs,
	}
	addAdminURLFlag(command, &adminURL)
	access := addAccessFlags(command)
	command.Flags().Var(flagvalue.Duration(&timeout, time.Millisecond), "timeout", "how long to wait for each answer")
	command.Flags().Var(flagvalue.Duration(&wait, 0), "wait", "keep asking for up to this long, as for a server that is starting")
	return answering(command, func(command *cobra.Command, _ []string) (answer, error) {
		members := adminURL.settled(access.wantsTLS()).members()
		failures, servers := make([]error, len(members)), make([]fields, len(members))
		var asking sync.WaitGroup
		for i, member := range members {
			asking.Go(func() {
				failures[i] = awaitReady(command.Context(), member, access, timeout, wait)
				if servers[i] = (fields{"url": member.String(), "ready": failures[i] == nil}); failures[i] != nil {
					servers[i]["reason"] = failures[i].Error()
				}
			})
		}
		asking.Wait()
		if err := errors.Join(failures...); err != nil {
			// Docker's health checks know no other code.
			return answer{data: fields{"ready": false, "servers": servers}}, coded(exitFailure, err)
		}
		return answer{data: fields{"ready": true, "servers": servers}}, nil
	})
}

func awaitReady(ctx context.Context, adminURL endpoint, access *access, timeout, wait time.Duration) error {
	const askEvery = 50 * time.Millisecond
	for began := time.Now(); ; metastore.Sleep(ctx, askEvery) {
		if err := checkReady(ctx, adminURL, access, timeout); err == nil || ctx.Err() != nil || time.Since(began) >= wait {
			return err
		}
	}
}

func checkReady(ctx context.Context, adminURL endpoint, access *access, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, adminURL.String()+"/readyz", nil)
	if err != nil {
		return err
	}
	if err := access.authorize(request); err != nil {
		return err
	}
	request.Close = true
	response, err := access.directClient().Do(request)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%s is not ready: it gave no answer in %v", adminURL, timeout)
	}
	if err != nil {
		return unreachable(adminURL, err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusOK {
		return nil
	}
	var refused refusedError
	if json.NewDecoder(io.LimitReader(response.Body, maxProbeReplyBytes)).Decode(&refused) == nil && refused.Reason != "" {
		return fmt.Errorf("%s refused the check: %s", adminURL, printable(refused.Reason))
	}
	return fmt.Errorf("%s is not ready: /readyz answered %s", adminURL, response.Status)
}
