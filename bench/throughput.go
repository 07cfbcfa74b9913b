package main

import (
	"context"
	"math"

	"github.com/varve-io/varve/bench/internal/host"
	"github.com/varve-io/varve/bench/internal/message"
	"github.com/varve-io/varve/bench/internal/system"
)

// measureThroughput times from the first send until the last message is confirmed
// and, with a live consumer, received.
func (m measurement) measureThroughput(ctx context.Context, into sample) error {
	maxMessages := m.maxBytes / int64(m.workload.payloadBytes)
	if !m.system.Stores {
		maxMessages = math.MaxInt64
	}
	var arrivals *message.Arrivals
	if m.workload.kind == liveConsumer {
		arrivals = message.NewArrivals(m.workload.payloadBytes, nil)
	}
	_, err := m.withServer(ctx, func(ctx context.Context, server *system.Server) error {
		var before writes
		if m.countWrites {
			before = m.writesSoFar(server)
		}
		f, err := m.openFlow(ctx, server, arrivals)
		if err != nil {
			return err
		}
		defer f.close()
		if _, err := f.sendFlatOut(ctx, m.warmUp(), maxMessages/8); err != nil {
			return err
		}
		err = m.timed(ctx, server, into, func() (int64, error) { return f.sendFlatOut(ctx, m.duration, maxMessages) })
		if err != nil || !m.countWrites {
			return err
		}

		if err := sleep(ctx, m.system.WriteLag); err != nil {
			return err
		}
		after, payloadBytes := m.writesSoFar(server), float64(f.sent)*float64(m.workload.payloadBytes)
		into[processBytesPerByte] = (after.byProcess - before.byProcess) / payloadBytes
		into[deviceBytesPerByte] = (after.toDevice - before.toDevice) / payloadBytes
		return nil
	})
	return err
}

// writes are counted twice, as a check. The device also sees the file system's journal
// and every other process.
type writes struct{ byProcess, toDevice float64 }

func (m measurement) writesSoFar(server *system.Server) writes {
	host.SettleDisk()
	return writes{server.Total(host.WrittenBytes), host.DeviceWrittenBytes(m.dataDir)}
}
