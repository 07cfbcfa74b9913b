package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/spf13/cobra"
)

func newReady() *cobra.Command {
	var adminURL endpoint
	var access *access
	timeout := 3 * time.Second
	command := &cobra.Command{
		Use:   "ready",
		Short: "Exit with 0 if a server is ready",
		Long: `Ask a server's /readyz once, and exit with 0 if it is ready. It is a health check
for an image that has no other program.

Name the --http-addr of a standalone server, a broker or a bookie, or the
--listen-addr of a metastore, which is ready while it has a majority. With TLS,
a metastore answers only to a member's --tls-cert.`,
		Example: "  varve ready --admin-url 127.0.0.1:8000",
		Args:    cobra.NoArgs,
		RunE: running(func(command *cobra.Command, _ []string) error {
			return checkReady(command.Context(), adminURL.settled(access.wantsTLS()), access, timeout)
		}),
	}
	addAdminURLFlag(command, &adminURL)
	access = addAccessFlags(command)
	command.Flags().Var(durationValue(&timeout, time.Millisecond), "timeout", "how long to wait for the answer")
	return command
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
