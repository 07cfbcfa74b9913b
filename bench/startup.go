package main

import (
	"context"

	"github.com/varve-io/varve/bench/internal/host"
	"github.com/varve-io/varve/bench/internal/system"
)

// measureStartup starts a server in an empty directory, lets it idle, and starts it again.
func (m measurement) measureStartup(ctx context.Context, into sample) (err error) {
	into[freshStartSeconds], err = m.withServer(ctx, func(ctx context.Context, server *system.Server) error {
		err := sleep(ctx, m.idleTime())
		into[idleMiB] = server.Total(host.ResidentBytes) / (1 << 20)
		return err
	})
	if err != nil {
		return err
	}
	into[restartSeconds], err = m.withServer(ctx, func(context.Context, *system.Server) error { return nil })
	return err
}
