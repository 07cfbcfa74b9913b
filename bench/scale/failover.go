package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/varve-io/varve/bench/internal/admin"
	"github.com/varve-io/varve/bench/internal/cluster"
	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/bench/internal/stats"
	"github.com/varve-io/varve/bench/internal/swarm"
)

const (
	// failoverBookies is as many as the default quorum needs.
	failoverBookies = 3

	firstWritable  = "seconds until the first topic is writable"
	halfWritable   = "seconds until half are"
	allWritable    = "seconds until all are"
	allConsumed    = "seconds until every consumer has caught up"
	heirCPU        = "CPU s of the other broker until all are writable"
	bookiesCPU     = "CPU s of the bookies together"
	metastoreCPU   = "CPU s of the metastore"
	attachRetries  = "attempts to attach that were made again"
	storedAgain    = "messages stored again"
	deliveredAgain = "messages delivered again"
)

// failover is topics with a producer and a consumer each.
type failover struct {
	*trial
	cluster   *cluster.Cluster
	topics    []string
	client    *swarm.Client
	producers *swarm.Producers
	consumers *swarm.Consumers
	figures   figures
}

func runFailover(ctx context.Context, t *trial) (report, error) {
	f := figures{}
	for range t.rounds {
		err := t.withCluster(ctx, failoverBookies, func(ctx context.Context, c *cluster.Cluster) error {
			o := &failover{trial: t, cluster: c, topics: numbered("failover", t.failoverTopics), figures: f}
			o.client = swarm.New(ctx, swarm.Config{URL: c.URL(), Connections: connectionsPerBroker, Reattaches: true})
			defer o.client.Close()
			return o.run(ctx)
		})
		if err != nil {
			return report{}, err
		}
	}
	table := markdown.Table{
		Title: fmt.Sprintf("Failover of %d active topics", t.failoverTopics), Header: []string{"measure", "value"},
		Note: fmt.Sprintf("One metastore, %d bookies, and two brokers with `%s`. Times run from the SIGKILL. Every confirmed message was read back.", failoverBookies, clusterRetention),
	}
	for _, name := range []string{firstWritable, halfWritable, allWritable, allConsumed, heirCPU, bookiesCPU, metastoreCPU, attachRetries, storedAgain, deliveredAgain} {
		table.Add(f.row(name, name)...)
	}
	return report{[]markdown.Table{table}, []verdict{judgeFailover(t.sizes, f)}}, nil
}

// judgeFailover goes by the worst round.
func judgeFailover(s sizes, f figures) verdict {
	seconds := slices.Max(f[allWritable])
	return verdict{fmt.Sprintf("failover of %d active topics, until all are writable", s.failoverTopics), "under 10 s", seconds, " s", seconds < 10, s.failoverTopics >= full.failoverTopics}
}

func (o *failover) run(ctx context.Context) error {
	owner := o.cluster.Brokers[0]
	if _, err := o.timed(ctx, "create", nodesOf(o.cluster, owner), o.open); err != nil {
		return err
	}
	heir, err := o.addHeir(ctx, owner)
	if err != nil {
		return err
	}
	if err := o.killOwner(ctx, owner, nodesOf(o.cluster, heir)); err != nil {
		return err
	}
	o.figures.add(attachRetries, float64(o.client.Retries()))
	o.figures.add(deliveredAgain, float64(o.consumers.Repeats()))
	readers, err := readBack(o.client, o.topics, small, o.producers)
	if err != nil {
		return fmt.Errorf("reading back: %w", err)
	}
	o.figures.add(storedAgain, float64(readers.Repeats()))
	return nil
}

func (o *failover) oneEach() int64 { return int64(len(o.topics)) }

func (o *failover) awaitConsumers() error { return o.consumers.Await(o.producers.Confirmed) }

// open leaves each topic with a message in an open data ledger, and its ack in an open state ledger.
func (o *failover) open() (err error) {
	if o.consumers, err = o.client.Subscribe(swarm.OnEach(o.topics, subscriptionName), small); err != nil {
		return err
	}
	// No topic's message has to wait for another's receipt.
	if o.producers, err = o.client.OpenProducers(o.topics, small, 2*o.oneEach()); err != nil {
		return err
	}
	o.consumers.Start()
	return inTurn(func() error { return o.producers.Publish(o.oneEach()) }, o.awaitConsumers, o.consumers.SaveAcks)
}

// addHeir starts the second broker so late that balancing has given it nothing.
func (o *failover) addHeir(ctx context.Context, owner *cluster.Broker) (*cluster.Broker, error) {
	heir, err := o.cluster.AddBroker(ctx)
	if err != nil {
		return nil, err
	}
	// It names the owner only once it has heard from it, as it long would have in a running cluster.
	o.client.LookUpAt(heir.URL())
	named, err := o.client.Owner(o.topics[0])
	if err != nil {
		return nil, err
	}
	if err := inTurn(func() error { return o.producers.Publish(o.oneEach()) }, o.awaitConsumers); err != nil {
		return nil, err
	}
	owned, err := admin.Broker(owner.HTTPURL()).Metric(ctx, "varve_topics")
	if err == nil && (named != owner.URL() || int(owned) != len(o.topics) || o.client.Reattachments() > 0) {
		err = fmt.Errorf("before the kill, %s has %.0f of %d topics, and clients have moved %d times", owner.Name, owned, len(o.topics), o.client.Reattachments())
	}
	return heir, err
}

func (o *failover) killOwner(ctx context.Context, owner *cluster.Broker, survivors []node) error {
	var (
		killed time.Time
		c      cost
	)
	err := o.profiled(ctx, "take over", survivors, func() (err error) {
		// The kill comes once a further message for each topic has begun to reach the consumers.
		received := o.consumers.Received()
		if err := inTurn(func() error { return o.producers.Send(o.oneEach()) }, func() error { return o.consumers.AwaitTotal(received + 1) }); err != nil {
			return err
		}
		c, err = measure(survivors, func() error {
			killed = time.Now()
			owner.Kill()
			return o.producers.Publish(o.oneEach())
		})
		if err != nil {
			return err
		}
		err = o.awaitConsumers()
		o.figures.add(allConsumed, time.Since(killed).Seconds())
		return err
	})
	if err != nil {
		return fmt.Errorf("after the kill: %w", err)
	}
	waits := make([]float64, len(o.topics))
	for i := range waits {
		waits[i] = o.producers.LastReceipt(i).Sub(killed).Seconds()
	}
	o.figures.add(firstWritable, slices.Min(waits))
	o.figures.add(halfWritable, stats.Median(waits))
	o.figures.add(allWritable, slices.Max(waits))
	bookies := 0.0
	for _, seconds := range c.cpu[1 : 1+failoverBookies] {
		bookies += seconds
	}
	o.figures.add(heirCPU, c.cpu[0])
	o.figures.add(bookiesCPU, bookies)
	o.figures.add(metastoreCPU, c.cpu[1+failoverBookies])
	harness.Progress("  all writable after %s s", markdown.Number(slices.Max(waits)))
	return nil
}
