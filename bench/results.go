package main

import (
	"math"
	"slices"

	"github.com/varve-io/varve/bench/internal/stats"
)

type metric string

const (
	messagesPerSecond    metric = "msg/s"
	cpuSecondsPerMillion metric = "CPU s per million"
	p50Millis            metric = "p50 ms"
	p99Millis            metric = "p99 ms"
	gapSeconds           metric = "gap s"
	failedSends          metric = "failed sends"
	storedAgain          metric = "stored again"
	deliveredAgain       metric = "delivered again"

	exclusiveRate        metric = "Exclusive msg/s"
	sharedRate           metric = "Shared msg/s"
	keySharedRate        metric = "Key_Shared msg/s"
	sharedPercent        metric = "Shared %"
	keySharedPercent     metric = "Key_Shared %"
	dedupRate            metric = "dedup msg/s"
	dedupPercent         metric = "dedup %"
	dedupCPUPercent      metric = "dedup CPU %"
	medianLateMillis     metric = "median ms late"
	worstLateMillis      metric = "worst ms late"
	orderedAckRate       metric = "acks/s in order"
	holedAckRate         metric = "acks/s with holes"
	holedAckPercent      metric = "with holes %"
	cleanReloadSeconds   metric = "clean reload s"
	killedReloadSeconds  metric = "killed reload s"
	medianSeekMillis     metric = "median seek ms"
	worstSeekMillis      metric = "worst seek ms"
	filledHeapMiB        metric = "filled heap MiB"
	filledResidentMiB    metric = "filled resident MiB"
	loadedHeapMiB        metric = "loaded heap MiB"
	loadedResidentMiB    metric = "loaded resident MiB"
	delayedReloadSeconds metric = "delayed reload s"
	plainReloadSeconds   metric = "undelayed reload s"

	offeredTimesQuota    metric = "offered x"
	quotaPercent         metric = "quota %"
	heldOverflows        metric = "overflows"
	apartAloneMillis     metric = "apart alone ms"
	apartFloodedMillis   metric = "apart flooded ms"
	apartRatio           metric = "apart x"
	sharingAloneMillis   metric = "sharing alone ms"
	sharingFloodedMillis metric = "sharing flooded ms"
	sharingRatio         metric = "sharing x"

	uploadRate        metric = "upload MiB/s"
	putRate           metric = "put MiB/s"
	unsignedPutRate   metric = "unsigned put MiB/s"
	releaseSeconds    metric = "release s"
	replayRate        metric = "replay MiB/s"
	stockReplayRate   metric = "stock replay MiB/s"
	proxiedReplayRate metric = "proxied replay MiB/s"
	delayedReplayRate metric = "delayed replay MiB/s"
	getRate           metric = "get MiB/s"
	delayedGetRate    metric = "delayed get MiB/s"
	replayRequests    metric = "replay requests"

	firstRequestsByID   metric = "by id, to first"
	allRequestsByID     metric = "by id, to quiet"
	firstRequestsByTime metric = "by time, to first"
	allRequestsByTime   metric = "by time, to quiet"
	firstRequestsAtEnd  metric = "at an end, to first"
	allRequestsAtEnd    metric = "at an end, to quiet"

	smallUploadPeakMiB metric = "small upload peak MiB"
	largeUploadPeakMiB metric = "large upload peak MiB"
	smallPeakMiB       metric = "small peak MiB"
	largePeakMiB       metric = "large peak MiB"

	liveAloneMillis   metric = "alone ms"
	liveOffloadMillis metric = "in offload ms"
	liveReplayMillis  metric = "in replay ms"
	livePutMillis     metric = "in put ms"
	liveGetMillis     metric = "in get ms"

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

	repairRate       metric = "repair MiB/s"
	repairSeconds    metric = "repair s"
	repairCPU        metric = "CPU s per GiB"
	diskRate         metric = "disk MiB/s"
	liveRepairMillis metric = "in repair ms"
	loadAverage      metric = "load average"

	smallReadySeconds metric = "small ready s"
	smallHeldMiB      metric = "small held MiB"
	smallReadMiB      metric = "small read MiB"
	smallUnconfirmed  metric = "small unconfirmed"
	largeUnconfirmed  metric = "large unconfirmed"
	largeReadySeconds metric = "large ready s"
	largeHeldMiB      metric = "large held MiB"
	largeReadMiB      metric = "large read MiB"

	filledMiB      metric = "filled MiB"
	keptMiB        metric = "kept MiB"
	settledMiB     metric = "settled MiB"
	indexMiB       metric = "index MiB"
	ballastMiB     metric = "ballast MiB"
	rewrittenMiB   metric = "rewritten MiB"
	reclaimSeconds metric = "reclaim s"

	allocationsPerMessage metric = "allocations"

	committedRate metric = "committed msg/s"
	flushedRate   metric = "flushed msg/s"
	commits       metric = "commits"
	commitP50     metric = "commit p50 ms"
	commitP99     metric = "commit p99 ms"
	wholeP99      metric = "transaction p99 ms"
	flushP99      metric = "flush p99 ms"

	compactionSeconds metric = "s"
	peakBeforeMiB     metric = "peak before MiB"
	peakMiB           metric = "peak MiB"
	viewMiB           metric = "view MiB"
)

// sample is the outcome of one measurement.
type sample map[metric]float64

// cell is a workload on a system, by their names.
type cell struct{ workload, system string }

type results struct {
	// samples has one for each round.
	samples map[cell][]sample
}

func newResults() *results {
	return &results{samples: map[cell][]sample{}}
}

func (r *results) values(w workload, systemName string, m metric) (values []float64) {
	for _, s := range r.samples[cell{w.name, systemName}] {
		if value, ok := s[m]; ok {
			values = append(values, value)
		}
	}
	return values
}

// median is NaN for what was not measured, and so is whatever is computed from it.
func (r *results) median(w workload, systemName string, m metric) float64 {
	return stats.Median(r.values(w, systemName, m))
}

// ratios has one of Varve's figures over another, for each round that has both.
func (r *results) ratios(w workload, of, to metric) (ratios []float64) {
	for _, s := range r.samples[cell{w.name, varveName}] {
		above, hasAbove := s[of]
		if below, hasBelow := s[to]; hasAbove && hasBelow {
			ratios = append(ratios, above/below)
		}
	}
	return ratios
}

// worst is Varve's highest in any round, and NaN for what was not measured.
func (r *results) worst(w workload, m metric) float64 {
	return stats.Percentile(r.values(w, varveName, m), 100)
}

// worstGap is the longest in any round of any of the events, and NaN unless all were measured.
func (r *results) worstGap(of ...event) (seconds float64) {
	for _, e := range of {
		gaps := r.values(e.workload, varveName, gapSeconds)
		if len(gaps) == 0 {
			return math.NaN()
		}
		seconds = max(seconds, slices.Max(gaps))
	}
	return seconds
}

// count is the total over an event's rounds.
func (r *results) count(e event, m metric) (total int) {
	for _, value := range r.values(e.workload, varveName, m) {
		total += int(value)
	}
	return total
}
