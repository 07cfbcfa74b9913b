package system

import (
	"context"
	"fmt"
	"os"

	"github.com/varve-io/varve/bench/internal/child"
	"github.com/varve-io/varve/bench/internal/nullbroker"
)

// ServeCommand as the first argument turns the benchmark's own binary into a server.
const ServeCommand = "serve"

const (
	roleNull           = "null"
	roleJetStream      = "jetstream"
	roleJetStreamFsync = "jetstream-fsync"
	roleJetStreamAsync = "jetstream-async"
)

// Serve runs the server named by the arguments after ServeCommand until ctx ends.
func Serve(ctx context.Context, args []string) error {
	if len(args) == 2 {
		switch role, dir := args[0], args[1]; role {
		case roleNull:
			return nullbroker.Serve(ctx)
		case roleJetStream, roleJetStreamFsync, roleJetStreamAsync:
			return serveJetStream(ctx, dir, role == roleJetStreamFsync)
		}
	}
	return fmt.Errorf("%s takes a system and a directory, not %q", ServeCommand, args)
}

// startSelf gives a server that is linked into the benchmark a process of its own,
// so that it shares no heap or scheduler with its client.
func startSelf(ctx context.Context, role, dir, scheme string) (process *child.Process, url string, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, "", err
	}
	if process, err = child.Start(ctx, self, ServeCommand, role, dir); err != nil {
		return nil, "", err
	}
	url, err = process.AwaitURL(scheme)
	return process, url, err
}
