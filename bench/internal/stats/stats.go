// Package stats summarises measurements.
package stats

import (
	"math"
	"slices"
)

// Median is NaN for no values, so that a figure that was not measured stays
// unknown through any arithmetic.
func Median(values []float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// Spread is half the range of the values, as a fraction of their median.
func Spread(values []float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	return (slices.Max(values) - slices.Min(values)) / 2 / Median(values)
}

// Percentile is the smallest value that at least percent of all are no larger than.
func Percentile(values []float64, percent float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	// 99.9 has no exact binary form, and must not be rounded up to the next rank.
	const roundingError = 1e-9
	rank := int(math.Ceil(percent/100*float64(len(values)) - roundingError))
	return slices.Sorted(slices.Values(values))[max(rank, 1)-1]
}
