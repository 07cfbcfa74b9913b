package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/perf"
)

// perfGCPercent is the benchmark's.
const perfGCPercent = 1000

// attachPerf opens a run's producers or consumers. The caller closes the connection, unless this fails.
func attachPerf[T any](ctx context.Context, f *perfFlags, verb string, topics []string, open func(*connection) (T, error)) (c *connection, opened T, err error) {
	doing := verb + " " + describePerfTopics(topics)
	if c, err = f.server.connect(ctx, doing, topics[0], func(options *pulsar.ClientOptions) {
		options.MaxConnectionsPerBroker = int(f.connections)
		// --pending-bytes already bounds memory, and this limit costs a lock per message.
		options.MemoryLimitBytes = -1
	}); err != nil {
		return nil, opened, err
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(perfGCPercent)
	}
	if opened, err = untilEnd(c.ctx, func() (T, error) { return open(c) }); err == nil {
		return c, opened, nil
	}
	if failed, ok := errors.AsType[*perf.TopicError](err); ok {
		doing, err = verb+" "+failed.Topic, failed.Err
	}
	return nil, opened, c.cannot(doing, err)
}

// lostServer tells a server that has gone from one that has nothing to say.
func (c *connection) lostServer() error {
	if err := c.access.probeAgain(c.ctx, c.server); err != nil && c.ctx.Err() == nil {
		return fmt.Errorf("the server was lost during the run: %w", err)
	}
	return nil
}
