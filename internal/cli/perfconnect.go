package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/perf"
)

// perfGCPercent is the benchmark's.
const perfGCPercent = 1000

func (f *perfFlags) connect(ctx context.Context) (context.Context, pulsar.Client, error) {
	ctx, client, err := f.access.connect(ctx, f.serviceURL, func(options *pulsar.ClientOptions) {
		options.MaxConnectionsPerBroker = int(f.connections)
		// --pending-bytes already bounds memory, and this limit costs a lock per message.
		options.MemoryLimitBytes = -1
	})
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(perfGCPercent)
	}
	return ctx, client, err
}

// attachPerf opens a run's producers or consumers. It first asks something small, since the client waits 30 s on a server that hangs.
func attachPerf[T any](ctx context.Context, client pulsar.Client, topic string, open func() (T, error)) (opened T, err error) {
	asking, cancel := context.WithTimeoutCause(ctx, dialTimeout, errors.New("the first request timed out"))
	defer cancel()
	if _, err := untilEnd(asking, func() ([]string, error) { return client.TopicPartitions(topic) }); err != nil {
		return opened, err
	}
	return untilEnd(ctx, open)
}

// untilEnd leaves a call of the client's, which takes no context, behind when ctx ends.
func untilEnd[T any](ctx context.Context, call func() (T, error)) (T, error) {
	var result, none T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}

// cannotAttach explains a failure of attachPerf.
func (f *perfFlags) cannotAttach(verb, topic string, err error) error {
	if failed, ok := errors.AsType[*perf.TopicError](err); ok {
		topic, err = failed.Topic, failed.Err
	}
	switch text := err.Error(); {
	case strings.Contains(text, "ConsumerBusy"):
		err = fmt.Errorf("%w; stop its other consumers, give their --type, or leave out -s", err)
	case strings.Contains(text, "timed out"), strings.Contains(text, "connection error"):
		err = fmt.Errorf("%w; check that %v is ready (`varve ready`), and that the addresses which its brokers advertise can be reached from here", err, f.server())
	}
	return fmt.Errorf("cannot %s %s: %w", verb, topic, explain(err))
}

func (f *perfFlags) server() endpoint { return f.serviceURL.settled(f.access.wantsTLS()) }

// lostServer tells a server that has gone from one that has nothing to say.
func (f *perfFlags) lostServer(ctx context.Context) error {
	if err := f.access.probe(ctx, f.server()); err != nil && ctx.Err() == nil {
		return fmt.Errorf("the server was lost during the run: %w", err)
	}
	return nil
}
