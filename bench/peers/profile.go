package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/peer"
)

// saveProfiles makes a run of its own, so that profiling touches no reported number.
func (c *comparison) saveProfiles(ctx context.Context) error {
	if c.profileDir == "" {
		return nil
	}
	if err := os.MkdirAll(c.profileDir, 0o755); err != nil {
		return err
	}
	harness.Progress("profiling Varve into %s", c.profileDir)
	apart := &comparison{options: c.options, results: new(results), scratch: c.scratch}
	varve := c.withChosenClients(peer.VarveServer(c.peerOptions(), true))
	return harness.InFreshDir(c.scratch, func(dir string) error {
		return apart.withServer(ctx, varve, dir, func(ctx context.Context, s *session) error {
			s.onTimedPart = func(ctx context.Context, name string) func() error {
				return harness.StartProfile(ctx, s.server.ProfileURL, c.duration, filepath.Join(c.profileDir, strings.ToLower(name)+".pprof"))
			}
			return s.measureWorkloads(ctx, 0)
		})
	})
}
