package peer

import (
	"context"
	"fmt"

	"github.com/varve-io/varve/bench/internal/admin"
	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/lean"
	"github.com/varve-io/varve/bench/internal/system"
	"github.com/varve-io/varve/internal/units"
)

// VarveServer is `varve standalone`.
func VarveServer(o Options, profiling bool) Peer {
	return Peer{
		Description: Description{
			Name: Varve, Title: "Varve", Stores: true, ReclaimsSoon: true,
			Settings: "`varve standalone` with its defaults. It always syncs before it confirms.",
		},
		Clients: []Client{stockClient(o), sdkClient(o), leanClient(o)},
		Install: func(ctx context.Context) (string, error) { return harness.VarveVersion(ctx, o.Varve) },
		Start:   system.Varve(o.Varve, o.Pulsar, profiling).Start,
	}
}

func nullBroker(o Options) Peer {
	return Peer{
		Description: Description{Name: Null, Title: "null broker", Settings: "It confirms without storing, and passes each message straight on to a live consumer."},
		Clients:     []Client{stockClient(o), leanClient(o)},
		Install:     func(context.Context) (string, error) { return "part of the benchmark", nil },
		Start:       system.Null(o.Pulsar).Start,
	}
}

func stockClient(o Options) Client {
	return pulsarTopicClient(Stock, o, system.Server.OnTopic, fmt.Sprintf(
		"%s, with %d pending messages, batches of up to %d messages or %v, and no compression. "+
			"The consumer is Exclusive, prefetches 10,000 and acks each message.",
		harness.ModuleVersion("github.com/apache/pulsar-client-go"), o.Pulsar.PendingMessages, o.Pulsar.BatchMessages, units.Size(o.Pulsar.BatchBytes)))
}

func sdkClient(o Options) Client {
	return pulsarTopicClient(SDK, o, system.Server.WithSDK, "Varve's own Go client, over gRPC, with the stock client's window, batch size and consumer settings.")
}

func leanClient(o Options) Client {
	c := pulsarTopicClient(Lean, o, system.Server.WithLean, fmt.Sprintf(
		"The benchmark's load generator for Pulsar's protocol, with the stock client's batch size and %v pending. Unbatched messages share "+
			"socket writes of %v. The consumer prefetches %d, verifies checksums and acks each entry.",
		units.Size(lean.WindowBytes), units.Size(lean.WriteBytes), lean.PrefetchMessages))
	c.PromptBatched, c.PromptUnbatched = "", ""
	return c
}

// pulsarTopicClient is for topics that their first use creates, and that Pulsar's admin API deletes.
func pulsarTopicClient(name string, o Options, on func(system.Server, string, system.PulsarSettings) *system.Server, settings string) Client {
	return Client{
		Name: name, Settings: settings, NeedsSubscription: true,
		Batched: []system.Mode{system.PulsarBatched}, Unbatched: []system.Mode{system.PulsarUnbatched},
		PromptBatched: system.PulsarPrompt, PromptUnbatched: system.PulsarUnbatched,
		Open: func(_ context.Context, server *system.Server, topic string) (Topic, error) {
			return Topic{on(*server, topic, o.Pulsar), func(ctx context.Context) error {
				if len(server.HTTPURLs) == 0 {
					return nil // The null broker has nothing to delete.
				}
				return admin.Topic{Broker: admin.Broker(server.HTTPURLs[0]), Name: topic}.Delete(ctx)
			}}, nil
		},
	}
}
