//go:build chaos && linux

package cluster

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// Link replicates public/default both ways, and lets each cluster's faults name the other. Every broker must be up, to be in the link's URLs.
func (c *Cluster) Link(ctx context.Context, other *Cluster) error {
	c.remote, other.remote = other, c
	return c.geo(ctx, "link", "public/default", "--to-admin-url", other.Brokers[0].Host.Address(httpPort))
}

// AwaitLink returns once the cluster says that the other has all that it had to send.
func (c *Cluster) AwaitLink(ctx context.Context, limit time.Duration) error {
	return c.geo(ctx, "status", "--wait", limit.String())
}

// geo runs the command line from the clients' host.
func (c *Cluster) geo(ctx context.Context, args ...string) error {
	cmd := exec.CommandContext(ctx, c.binary, slices.Concat([]string{"geo"}, args, []string{"--admin-url", c.Brokers[0].Host.Address(httpPort)})...)
	cmd.Env = inherited()
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("varve geo %s: %w\n%s", strings.Join(args, " "), err, output)
	}
	return nil
}
