package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"
)

func newReady() *cobra.Command {
	var adminURL string
	timeout := 3 * time.Second
	command := &cobra.Command{
		Use:   "ready",
		Short: "Exit with 0 if a server is ready",
		Long: `Ask a server's /readyz once, and exit with 0 if it is ready. It is a health check
for an image that has no other program.

Name the --http-addr of a standalone server, a broker or a bookie, or the
--listen-addr of a metastore, which is ready while it has a majority.`,
		Example: "  varve ready --admin-url 127.0.0.1:8000",
		Args:    cobra.NoArgs,
		RunE: running(func(command *cobra.Command, _ []string) error {
			return checkReady(command.Context(), adminURL, timeout)
		}),
	}
	addAdminURLFlag(command, &adminURL)
	command.Flags().Var(durationValue(&timeout, time.Millisecond), "timeout", "how long to wait for the answer")
	return command
}

func checkReady(ctx context.Context, adminURL string, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, adminURL+"/readyz", nil)
	if err != nil {
		return err
	}
	// A bare transport follows no redirect and uses no proxy, so the answer is this server's own.
	response, err := new(http.Transport).RoundTrip(request)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%s is not ready: it gave no answer in %v", adminURL, timeout)
	}
	if err != nil {
		return unreachable(adminURL, "--admin-url", err)
	}
	_ = response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s is not ready: /readyz answered %s", adminURL, response.Status)
	}
	return nil
}
