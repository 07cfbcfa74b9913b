package main

import (
	"math"
	"slices"

	"github.com/varve-io/varve/bench/internal/disk"
	"github.com/varve-io/varve/bench/internal/flow"
	"github.com/varve-io/varve/bench/internal/peer"
)

// nearLimitPercent of the limit meets any target for throughput against a peer.
const nearLimitPercent = 90

// aim is a target for Varve's rate as a multiple of a peer's.
type aim struct {
	wording   string
	isReached func(times float64) bool
	// orCPU lets a third of the peer's server CPU do, where the client could not reach the rate against any server.
	orCPU bool
}

var (
	twice    = aim{"2x, or a third of its CPU", func(times float64) bool { return times >= 2 }, true}
	ahead    = aim{"over 1x", func(times float64) bool { return times > 1 }, false}
	level    = aim{"at least 1x", func(times float64) bool { return times >= 1 }, false}
	tenTimes = aim{"at least 10x", func(times float64) bool { return times >= 10 }, false}
)

// rivalry is one of Varve's clients against a peer.
type rivalry struct {
	client string
	peer   contender
	aim    aim
	// inLatency also compares their p99.
	inLatency bool
}

var rivalries = []rivalry{
	{peer.Stock, contender{peer.PulsarFsync, peer.Stock}, twice, true},
	{peer.Lean, contender{peer.PulsarFsync, peer.Lean}, twice, false},
	{peer.Stock, contender{peer.Pulsar, peer.Stock}, twice, false},
	{peer.SDK, contender{peer.KafkaFsync, peer.Franz}, ahead, true},
	{peer.Stock, contender{peer.KafkaFsync, peer.Franz}, ahead, true},
	{peer.SDK, contender{peer.Kafka, peer.Franz}, level, false},
	{peer.Stock, contender{peer.Kafka, peer.Franz}, level, false},
	{peer.SDK, contender{peer.JetStreamFsync, peer.NATS}, tenTimes, true},
	{peer.Stock, contender{peer.JetStreamFsync, peer.NATS}, tenTimes, true},
	{peer.SDK, contender{peer.RabbitMQ, peer.AMQP}, tenTimes, true},
	{peer.Stock, contender{peer.RabbitMQ, peer.AMQP}, tenTimes, true},
}

func latencyRivalries() []rivalry {
	return slices.DeleteFunc(slices.Clone(rivalries), func(v rivalry) bool { return !v.inLatency })
}

func (v rivalry) varve() contender { return contender{peer.Varve, v.client} }

func (v rivalry) title() string { return titleOf(v.varve()) + " to " + titleOf(v.peer) }

func (v rivalry) duelCell(w flow.Workload) cell { return cell{w.Name, v.varve(), v.peer.Peer} }

// diskLimit is the messages per second that the disk takes at its best write size.
func (r *results) diskLimit(w flow.Workload) (best float64) {
	for _, size := range disk.BytesPerSync {
		best = max(best, r.median(floorCell, diskRate(size)))
	}
	return best / float64(w.PayloadBytes)
}

// limit is the lower of the client's and the disk's. No null broker speaks the SDK's protocol, so that has only the
// disk's, which can only understate Varve's share.
func (r *results) limit(w flow.Workload, client string) float64 {
	if client == peer.SDK {
		return r.diskLimit(w)
	}
	return min(r.rate(w, contender{peer.Null, client}), r.diskLimit(w))
}

func (r *results) percentOfLimit(w flow.Workload, client string) float64 {
	return 100 * r.rate(w, contender{peer.Varve, client}) / r.limit(w, client)
}

func (r *results) times(w flow.Workload, v rivalry) float64 {
	return r.rate(w, v.varve()) / r.rate(w, v.peer)
}

// verdict is how a rivalry came out in one workload.
type verdict string

const (
	notMeasured verdict = "not measured"
	missed      verdict = "missed"
	met         verdict = "met"
	metByLimit  verdict = "met by limit"
	metByCPU    verdict = "met by CPU"
)

func (r *results) judge(w flow.Workload, v rivalry) verdict {
	times := r.times(w, v)
	switch {
	case math.IsNaN(times):
		return notMeasured
	case v.aim.isReached(times):
		return met
	case r.percentOfLimit(w, v.client) >= nearLimitPercent:
		return metByLimit
	case v.aim.orCPU && times >= 1 && r.clientForbids(w, v) && 3*r.median(cellOf(w, v.varve()), cpuPerMillion) <= r.median(cellOf(w, v.peer), cpuPerMillion):
		return metByCPU
	default:
		return missed
	}
}

// clientForbids tells whether the client falls short of the aim even against the null broker.
func (r *results) clientForbids(w flow.Workload, v rivalry) bool {
	atBest := r.rate(w, contender{peer.Null, v.client}) / r.rate(w, v.peer)
	return !math.IsNaN(atBest) && !v.aim.isReached(atBest)
}
