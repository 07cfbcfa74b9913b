package main

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/varve-io/varve/bench/internal/flow"
	"github.com/varve-io/varve/bench/internal/geo"
	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/lean"
	"github.com/varve-io/varve/bench/internal/system"
	"github.com/varve-io/varve/bench/internal/tenant"
)

const (
	// Near is through the relay with no delay, and far with -round-trip.
	nearLinkRate  metric = "near MiB/s"
	nearLateRate  metric = "near second half MiB/s"
	nearRelayRate metric = "near relay MiB/s"
	farLinkRate   metric = "far MiB/s"
	farLateRate   metric = "far second half MiB/s"
	farRelayRate  metric = "far relay MiB/s"
	nearLagP50    metric = "near p50 ms"
	nearLagP99    metric = "near p99 ms"
	nearDueP99    metric = "near p99 from due ms"
	farLagP50     metric = "far p50 ms"
	farLagP99     metric = "far p99 ms"
	farDueP99     metric = "far p99 from due ms"

	remoteUpMillis     metric = "remote up ms"
	remoteDownMillis   metric = "remote down ms"
	unreplicatedMillis metric = "unreplicated ms"
)

const (
	// targetRoundTrip is the only one that is judged.
	targetRoundTrip = 100 * time.Millisecond
	// fullGeoBacklog is the least that is judged. It is 16 times what a link has unconfirmed once it has ramped up.
	fullGeoBacklog = 1 << 30
)

var (
	geoThroughput = workload{name: "geo-throughput", kind: replicating, payloadBytes: 1024, batched: true}
	geoLag        = workload{name: "geo-lag", kind: replicating, payloadBytes: 1024}
	geoKilled     = workload{name: "geo-remote-killed", title: "killed", kind: replicating, payloadBytes: 1024}
	geoCutOff     = workload{name: "geo-remote-cut-off", title: "cut off", kind: replicating, payloadBytes: 1024}
	geoMemory     = workload{name: "geo-memory", kind: replicating, payloadBytes: 1024, batched: true}

	geoOutages   = []workload{geoKilled, geoCutOff}
	geoWorkloads = []workload{geoThroughput, geoLag, geoKilled, geoCutOff, geoMemory}
)

func (o options) asksForGeo() bool {
	return slices.ContainsFunc(o.workloads, func(w workload) bool { return w.kind == replicating })
}

func (m measurement) geoBacklogMessages() int64 { return m.geoBacklog / int64(m.workload.payloadBytes) }

func (m measurement) measureGeo(ctx context.Context, into sample) error {
	switch m.workload {
	case geoThroughput:
		return m.measureLinkRates(ctx, into)
	case geoLag:
		return m.measureLags(ctx, into)
	case geoMemory:
		return m.measureSenderMemory(ctx, into)
	default:
		return m.measureOutage(ctx, into)
	}
}

// withPair runs two new clusters, not yet linked, for the length of use.
func (m measurement) withPair(ctx context.Context, roundTrip time.Duration, use func(context.Context, *geo.Pair) error) error {
	return harness.InFreshDir(m.dataDir, func(dir string) error {
		profiling := m.onTimedPart != nil || m.workload == geoMemory
		pair, err := geo.Start(ctx, geo.Config{Varve: m.varve, Dir: dir, Pulsar: m.Pulsar, Profiling: profiling, RoundTrip: roundTrip})
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		defer pair.Close()
		ctx, cancel := pair.East.WhileAlive(ctx)
		defer cancel()
		// Those two kill West themselves.
		if m.workload != geoKilled && m.workload != geoMemory {
			ctx, cancel = pair.West.WhileAlive(ctx)
			defer cancel()
		}
		err = use(ctx, pair)
		return cmp.Or(context.Cause(ctx), err)
	})
}

// withQuiet gives use an unbatched producer with a client of its own.
func (m measurement) withQuiet(site geo.Site, topic string, use func(*tenant.Producer) error) error {
	client, err := tenant.Connect(site.PulsarURL)
	if err != nil {
		return err
	}
	defer system.CloseSoon(client)
	producer, err := tenant.OpenQuiet(client, topic, m.workload.payloadBytes)
	if err != nil {
		return err
	}
	return use(producer)
}

// warmUpLink leaves the link attached and idle.
func (m measurement) warmUpLink(ctx context.Context, pair *geo.Pair, producer *tenant.Producer) error {
	if _, _, err := offerOnSchedule(ctx, m.warmUpSamples(), livePerSecond, producer); err != nil {
		return err
	}
	return pair.AwaitCaughtUp(ctx)
}

func (o options) warmUpSamples() int { return max(1, int(o.warmUp().Seconds()*livePerSecond)) }

// verifyIn fails unless a cluster has each of the producer's messages once and in order.
func verifyIn(ctx context.Context, site geo.Site, producer *tenant.Producer) error {
	client, err := tenant.Connect(site.PulsarURL)
	if err != nil {
		return err
	}
	defer system.CloseSoon(client)
	return producer.Verify(ctx, client)
}

// verifyBacklog is verifyIn for batches, of which there are too many for the stock consumer.
func (m measurement) verifyBacklog(ctx context.Context, pair *geo.Pair, f *flow.Flow) error {
	// A repeat at the topic's end would go unseen without a message after it.
	if _, err := f.SendFlatOut(ctx, math.MaxInt64, 1); err != nil {
		return err
	}
	conn, err := lean.Dial(ctx, pair.West.PulsarURL, geo.TopicName)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := conn.ReplayFrom(pair.East.Name, f.Sent, m.workload.payloadBytes); err != nil {
		return err
	}
	return pair.CheckRelayed(f.Sent * int64(m.workload.payloadBytes))
}
