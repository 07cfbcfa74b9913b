package main

import (
	"context"

	"github.com/varve-io/varve/bench/internal/system"
)

// measureCopies times from the first send until the last message is confirmed.
func (m measurement) measureCopies(ctx context.Context, into sample) error {
	maxMessages := m.maxBytes / int64(m.workload.payloadBytes)
	return m.serve(ctx, func(ctx context.Context, server *system.Server) error {
		f, err := m.openFlow(ctx, server, nil)
		if err != nil {
			return err
		}
		defer f.Close()
		if _, err := f.SendFlatOut(ctx, m.warmUp(), maxMessages/8); err != nil {
			return err
		}
		return m.timed(ctx, server, into, func() (int64, error) { return f.SendFlatOut(ctx, m.duration, maxMessages) })
	})
}
