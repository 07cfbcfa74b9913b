package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/stats"
	"github.com/varve-io/varve/bench/internal/system"
	"github.com/varve-io/varve/bench/internal/tenant"
)

const (
	offeredTimesQuota    metric = "offered x"
	quotaPercent         metric = "quota %"
	heldOverflows        metric = "overflows"
	apartAloneMillis     metric = "apart alone ms"
	apartFloodedMillis   metric = "apart flooded ms"
	apartRatio           metric = "apart x"
	sharingAloneMillis   metric = "sharing alone ms"
	sharingFloodedMillis metric = "sharing flooded ms"
	sharingRatio         metric = "sharing x"
)

const (
	floodingTenant, quietTenant = "flooding", "quiet"
	floodTopics, floodClients   = 8, 2
	floodFactor                 = 10
	// firstBurst covers the second's allowance that a quota saves up, and the second that brokers take to divide it.
	firstBurst = 2 * time.Second
	// fullWindow is the shortest that is judged. It has enough samples for a p99, and a resend if there is to be one.
	fullWindow = 4 * time.Second

	quietBytes, quietPerSecond = 1024, 500
)

// flooding is a tenant that is offered floodFactor times its quota.
type flooding struct {
	workload
	// policy is the quota as the server takes it, and perSecond the messages which that comes to.
	policy    string
	perSecond float64
	// overflows means that its pending messages are more than the brokers will hold.
	overflows, clustered bool
}

func heldFlood(name, where string, clustered bool) flooding {
	return flooding{workload{"tenancy-" + name + "-held", where + ", held", tenancy, 1 << 10, true}, "5000", 5000, false, clustered}
}

func droppedFlood(name, where string, clustered bool) flooding {
	return flooding{workload{"tenancy-" + name + "-dropped", where + ", dropped", tenancy, 16 << 10, true}, "bytes=16MiB", 1024, true, clustered}
}

var floodings = []flooding{
	heldFlood("standalone", "standalone", false), droppedFlood("standalone", "standalone", false),
	heldFlood("cluster", "two brokers", true), droppedFlood("cluster", "two brokers", true),
}

func tenancyWorkloads() (all []workload) {
	for _, f := range floodings {
		all = append(all, f.workload)
	}
	return all
}

func floodingOf(w workload) flooding { return floodings[slices.Index(tenancyWorkloads(), w)] }

// tenancyWindow is how long the quiet tenant is timed, alone and again in the flood.
func (o options) tenancyWindow() time.Duration { return o.duration * 8 / 5 }

func quietSamples(span time.Duration) int { return max(1, int(span.Seconds()*quietPerSecond)) }

// neighbours are a flooding tenant and a quiet one on the same brokers.
type neighbours struct {
	flooding
	admin   tenant.Admin
	clients []pulsar.Client
	flood   tenant.Flood
	// apart has a client of its own, and sharing is on a connection of the flood's.
	apart, sharing *tenant.Producer
	warmUp, window time.Duration
}

func (m measurement) measureTenancy(ctx context.Context, into sample) error {
	n := &neighbours{flooding: floodingOf(m.workload), warmUp: m.warmUp(), window: m.tenancyWindow()}
	if n.clustered {
		m.system = system.VarveThreeCopies(m.varve, m.Pulsar)
	}
	return m.serve(ctx, func(ctx context.Context, server *system.Server) error {
		defer n.close()
		if err := n.open(ctx, server); err != nil {
			return err
		}
		for _, phase := range harness.Rotated([]func(context.Context, sample) error{n.measureAlone, n.measureFlooded}, m.round) {
			harness.Settle()
			if err := phase(ctx, into); err != nil {
				return err
			}
		}
		into[apartRatio] = into[apartFloodedMillis] / into[apartAloneMillis]
		into[sharingRatio] = into[sharingFloodedMillis] / into[sharingAloneMillis]
		return n.verify(ctx)
	})
}

// producers has the quiet ones first.
func (n *neighbours) producers() []*tenant.Producer {
	return append([]*tenant.Producer{n.apart, n.sharing}, n.flood...)
}

func (n *neighbours) verify(ctx context.Context) error {
	failures := make([]error, len(n.producers()))
	var reading sync.WaitGroup
	for i, p := range n.producers() {
		reading.Go(func() { failures[i] = p.Verify(ctx, n.clients[floodClients]) })
	}
	reading.Wait()
	return errors.Join(failures...)
}

func (n *neighbours) open(ctx context.Context, server *system.Server) error {
	n.admin = server.HTTPURLs
	flooded, err := n.admin.Create(ctx, floodingTenant, floodTopics/len(n.admin))
	if err != nil {
		return err
	}
	quiet, err := n.admin.Create(ctx, quietTenant, 2)
	if err != nil {
		return err
	}
	for range floodClients + 1 {
		client, err := tenant.Connect(server.PulsarURL)
		if err != nil {
			return err
		}
		n.clients = append(n.clients, client)
	}
	for i, topic := range flooded {
		p, err := tenant.OpenFlooder(n.clients[i%floodClients], topic, n.payloadBytes)
		if err != nil {
			return err
		}
		n.flood = append(n.flood, p)
	}
	if n.apart, err = tenant.OpenQuiet(n.clients[floodClients], quiet[0], quietBytes); err != nil {
		return err
	}
	if n.sharing, err = tenant.OpenQuiet(n.clients[0], quiet[1], quietBytes); err != nil {
		return err
	}
	return n.checkConnections(ctx)
}

func (n *neighbours) close() {
	for _, client := range n.clients {
		system.CloseSoon(client)
	}
}

// checkConnections asks the brokers, since which connection a producer gets is up to its client.
func (n *neighbours) checkConnections(ctx context.Context) error {
	var addresses []string
	for _, p := range n.producers() {
		address, err := n.admin.ConnectionOf(ctx, p.Topic())
		if err != nil {
			return err
		}
		addresses = append(addresses, address)
	}
	if apart, sharing, flood := addresses[0], addresses[1], addresses[2:]; slices.Contains(flood, apart) || !slices.Contains(flood, sharing) {
		return fmt.Errorf("the flood comes from %v, which should include %s and not %s", flood, sharing, apart)
	}
	return nil
}

func (n *neighbours) measureAlone(ctx context.Context, into sample) (err error) {
	if _, _, err := n.publishQuietly(ctx, n.warmUp); err != nil {
		return err
	}
	into[apartAloneMillis], into[sharingAloneMillis], err = n.publishQuietly(ctx, n.window)
	return err
}

func (n *neighbours) measureFlooded(ctx context.Context, into sample) error {
	if err := n.admin.SetPublishRate(ctx, floodingTenant, n.policy); err != nil {
		return err
	}
	stop := n.flood.Start(ctx, floodFactor*n.perSecond)
	err := n.watchFlood(ctx, into)
	stop()
	if err != nil {
		return err
	}
	// At the quota, what is still pending would take longer than the measurement did.
	if err := n.admin.SetPublishRate(ctx, floodingTenant, "none"); err != nil {
		return err
	}
	for _, p := range n.flood {
		if err := p.Await(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (n *neighbours) watchFlood(ctx context.Context, into sample) error {
	if _, _, err := n.publishQuietly(ctx, firstBurst); err != nil {
		return err
	}
	early, err := n.admin.Overflows(ctx)
	if err != nil {
		return err
	}
	from := n.flood.Count()
	if into[apartFloodedMillis], into[sharingFloodedMillis], err = n.publishQuietly(ctx, n.window); err != nil {
		return err
	}
	to := n.flood.Count()
	all, err := n.admin.Overflows(ctx)
	if err != nil {
		return err
	}
	allowed := n.perSecond * to.At.Sub(from.At).Seconds()
	into[offeredTimesQuota] = float64(to.Offered-from.Offered) / allowed
	into[quotaPercent] = 100 * float64(to.Confirmed-from.Confirmed) / allowed
	into[heldOverflows] = all - early

	switch {
	case (all > 0) != n.overflows:
		return fmt.Errorf("that the flood overflows the held memory is %t, and should be %t", all > 0, n.overflows)
	case n.overflows && n.window >= fullWindow && all == early:
		return errors.New("no producer resent and overflowed again while the flood was timed")
	}
	return nil
}

// publishQuietly has the two quiet producers take turns, and returns the p99 of each from due time to receipt.
func (n *neighbours) publishQuietly(ctx context.Context, span time.Duration) (apartMillis, sharingMillis float64, err error) {
	producers := []*tenant.Producer{n.apart, n.sharing}
	plan, confirmed, err := offerOnSchedule(ctx, len(producers)*quietSamples(span), len(producers)*quietPerSecond, producers...)
	if err != nil {
		return 0, 0, err
	}
	latencies := make([][]float64, len(producers))
	for i, millis := range plan.LatencyMillis(confirmed) {
		latencies[i%len(producers)] = append(latencies[i%len(producers)], millis)
	}
	return stats.Percentile(latencies[0], 99), stats.Percentile(latencies[1], 99), nil
}
