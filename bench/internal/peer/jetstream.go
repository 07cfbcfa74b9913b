package peer

import (
	"context"

	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/system"
)

func jetStream(s system.System, syncing string) Peer {
	return Peer{
		Description: Description{
			Name: s.Name, Title: s.Title, Stores: true,
			Settings: "File storage and one replica, with " + syncing + ". It is linked into the benchmark's binary, which adds to its start and its memory.",
		},
		Clients: []Client{{
			Name: NATS,
			Settings: harness.ModuleVersion("github.com/nats-io/nats.go") + " and " + harness.ModuleVersion("github.com/synadia-io/orbit.go/jetstreamext") +
				". The consumer is a durable pull consumer that prefetches 10,000 and acks once per 1,000.",
			Batched: s.Batched, Unbatched: []system.Mode{s.Unbatched}, PromptBatched: promptBatchesOf(s), PromptUnbatched: s.Unbatched,
			Open: func(_ context.Context, server *system.Server, topic string) (Topic, error) {
				stream := server.OnStream(topic)
				return Topic{stream, stream.DeleteStream}, nil
			},
		}},
		Install: func(context.Context) (string, error) {
			return harness.ModuleVersion("github.com/nats-io/nats-server/v2"), nil
		},
		Start: s.Start,
	}
}

// promptBatchesOf has messages share a sync, where each would otherwise have its own.
func promptBatchesOf(s system.System) system.Mode {
	if s.Name == JetStreamFsync {
		return system.JetStreamPrompt
	}
	return s.Unbatched
}
