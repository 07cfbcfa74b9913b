package server

import (
	"context"
	"os"
	"time"

	"github.com/varve-io/varve/bookie/directory"
	"github.com/varve-io/varve/broker"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/metastore"
)

// stopTimeout is how long topics have to close before they are left to recovery.
const stopTimeout = 20 * time.Second

// Broker is one broker of a cluster.
type Broker struct {
	Process
	Etcd     []string
	Cluster  string
	Settings broker.Settings
	Quorum   ledger.Quorum
	// Membership's addresses, where empty, follow from those listened on.
	Membership broker.Membership
	// AdvertisedDomain, if set, has a name for each IP address.
	AdvertisedDomain string
}

// Run serves until ctx ends.
func (b *Broker) Run(ctx context.Context) error {
	if err := b.Quorum.Check(); err != nil {
		return err
	}
	role := traits{name: "broker", hasClients: true, hasPeers: true, advertised: []string{b.Membership.HTTP, b.Membership.Pulsar}}
	return b.run(role, func(r *running) error {
		kv, clusterID, err := r.joinCluster(ctx, b.Etcd, b.Cluster)
		if err != nil {
			return err
		}
		if ctx, err = r.followFormat(ctx, kv); err != nil {
			return err
		}
		bookies, err := directory.Open(ctx, kv, r.memberCredentials(), b.Logger)
		if err != nil {
			return err
		}
		r.started.add(bookies.Close)
		membership := b.Membership
		membership.Pulsar, membership.HTTP = advertise(membership.Pulsar, r.Addresses.Pulsar), advertise(membership.HTTP, r.Addresses.HTTP)
		membership.GRPC = advertise(membership.GRPC, r.Addresses.GRPC)
		for _, address := range []*string{&membership.Pulsar, &membership.HTTP, &membership.GRPC} {
			*address = nameIn(b.AdvertisedDomain, *address)
		}
		return r.serveBroker(ctx, broker.Config{
			Settings: b.Settings, Cluster: b.Cluster, ClusterID: clusterID, KV: kv, Etcd: kv, Bookies: bookies, Quorum: b.Quorum, Membership: &membership,
		}, func() error {
			<-ctx.Done()
			return nil
		})
	})
}

// serveBroker runs a broker until wait returns, which it does with an error if storage has failed.
func (r *running) serveBroker(ctx context.Context, config broker.Config, wait func() error) error {
	defer keepHeapFloor(config.MemoryBytes / 4)()
	config.Pulsar, config.Version, config.Logger, config.Metrics = r.listeners.pulsar, r.Version, r.Logger, r.registry
	config.Security, config.Guard, config.GRPC = r.access, r.guard, r.endpoints.grpc
	config.Offload.S3 = config.Offload.S3.FromEnvironment(os.Getenv)
	if err := r.untilEtcdAnswers(ctx, func() (err error) {
		config.Restore, err = metastore.LastRestore(ctx, config.KV)
		return err
	}); err != nil {
		return err
	}
	b, err := broker.Start(config)
	if err != nil {
		return err
	}
	r.endpoints.markRunning(role{b.Admin(), b.Ready, b.TopicMetrics()})
	for !b.Ready() && ctx.Err() == nil {
		metastore.Sleep(ctx, 5*time.Millisecond)
	}
	if ctx.Err() == nil {
		config.GRPC.MarkReady()
		r.OnReady(r.Addresses)
	}

	failure := wait()
	r.endpoints.markStopping()
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
	defer cancel()
	if failure != nil {
		cancel() // With no storage, there is nothing to wait for.
		_ = b.Close(grace)
		return failure
	}
	r.Logger.Info("stopping")
	return b.Close(grace)
}
