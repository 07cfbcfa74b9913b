package perf

import (
	"math/bits"
	"time"
)

// Each power of two is cut into 128 buckets, so a bucket's middle is within 1/256 of all that it holds.
const (
	fractionBits = 7
	bucketCount  = (64 - fractionBits) << fractionBits
)

// histogram holds any number of durations in 57 KiB. Its percentiles are within 0.4%, and its mean and maximum are exact.
// That of package latency would not do: its buckets are cut for Prometheus, and are up to a seventh wide.
type histogram struct {
	buckets  [bucketCount]int64
	count    int64
	sumNanos float64
	max      time.Duration
}

func bucketOf(d time.Duration) int {
	shift := max(bits.Len64(uint64(d))-fractionBits-1, 0)
	return shift<<fractionBits + int(d>>shift)
}

func middleOf(bucket int) time.Duration {
	shift := max(bucket>>fractionBits-1, 0)
	return time.Duration(bucket-shift<<fractionBits)<<shift + time.Duration(1)<<shift/2
}

// record takes a negative duration as zero.
func (h *histogram) record(d time.Duration) {
	d = max(d, 0)
	h.buckets[bucketOf(d)]++
	h.count++
	h.sumNanos += float64(d)
	h.max = max(h.max, d)
}

func (h *histogram) add(other *histogram) {
	for bucket, count := range other.buckets[:bucketOf(other.max)+1] {
		h.buckets[bucket] += count
	}
	h.count += other.count
	h.sumNanos += other.sumNanos
	h.max = max(h.max, other.max)
}

// quantile is the least duration that so many thousandths of those recorded do not exceed.
func (h *histogram) quantile(thousandths int64) time.Duration {
	rank := (h.count*thousandths + 999) / 1000
	if rank == h.count {
		return h.max
	}
	for bucket := range h.buckets {
		if rank -= h.buckets[bucket]; rank <= 0 {
			return min(middleOf(bucket), h.max)
		}
	}
	return h.max
}

// Latency sums up the delays of some messages.
type Latency struct{ Mean, P50, P99, P999, Max time.Duration }

// latency is nil if nothing was recorded.
func (h *histogram) latency() *Latency {
	if h.count == 0 {
		return nil
	}
	return &Latency{
		Mean: time.Duration(h.sumNanos / float64(h.count)),
		P50:  h.quantile(500), P99: h.quantile(990), P999: h.quantile(999), Max: h.max,
	}
}
