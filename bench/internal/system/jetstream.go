package system

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
)

// JetStream is NATS with file storage and its default of syncing every two minutes.
func JetStream() System {
	return jetStreamSystem(roleJetStream, "JetStream, no fsync", jetStreamClient{windowMessages: 16_384}, fastIngest, atomicBatches, asyncPublish)
}

// JetStreamFsync is NATS with file storage and `sync_interval: always`. It syncs once
// for an atomic batch, and otherwise once for each message. At that pace a larger
// window would only make a measurement run past its time.
func JetStreamFsync() System {
	return jetStreamSystem(roleJetStreamFsync, "JetStream, fsync", jetStreamClient{windowMessages: 512}, atomicBatches, largeAtomicBatches, fastIngest, asyncPublish)
}

// JetStreamAsync opts in to `persist_mode: async`, which confirms a message before even
// the operating system has it. It does not allow atomic batches.
func JetStreamAsync() System {
	client := jetStreamClient{windowMessages: 16_384, persistMode: jetstream.AsyncPersistMode}
	return jetStreamSystem(roleJetStreamAsync, "JetStream, async persist", client, fastIngest, asyncPublish)
}

func jetStreamSystem(role, title string, client jetStreamClient, batched ...Mode) System {
	return System{
		Name: role, Title: title, Stores: true, Batched: batched, Unbatched: asyncPublish,
		Start: func(ctx context.Context, dir string) (*Server, error) {
			process, url, err := startSelf(ctx, role, dir, "nats")
			if err != nil {
				return nil, err
			}
			client := client
			client.url, client.stream = url, "bench"
			return &Server{Processes: process, Client: client}, nil
		},
	}
}

func serveJetStream(ctx context.Context, dir string, fsync bool) error {
	nats, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: dir, SyncAlways: fsync,
		JetStreamLimits: server.JSLimitOpts{MaxBatchSize: largeAtomicBatchMessages},
	})
	if err != nil {
		return err
	}
	nats.ConfigureLogger()
	nats.Start()
	if !nats.ReadyForConnections(30 * time.Second) {
		return errors.New("NATS did not become ready")
	}
	fmt.Println(nats.ClientURL())
	<-ctx.Done()
	nats.Shutdown()
	nats.WaitForShutdown()
	return nil
}
