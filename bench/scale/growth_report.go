package main

import (
	"fmt"
	"math"

	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/bench/internal/stats"
)

const (
	growthFactor = 10
	// mostGrowth is of the cost of each unit. It is 1 where cost is linear, and 10 where it is quadratic.
	mostGrowth = 2

	creating, publishing, stopping, starting, loading  = "create", "publish", "stop", "start", "load"
	readingStats, draining, leaving, seeking, deleting = "stats", "drain", "detach", "seek", "delete"

	liveWhenFilled, liveWhenLoaded, peakWhenFilled = "live, once filled", "live, once loaded", "peak resident, once filled"
)

// quantity is what some figures are in.
type quantity struct {
	name  string
	names []string

	totalUnit, eachUnit   string
	totalScale, eachScale float64
}

var (
	growthTime = quantity{
		name: "time", totalUnit: "s", totalScale: 1, eachUnit: "µs", eachScale: 1e6,
		names: []string{creating, publishing, stopping, starting, loading, readingStats, draining, leaving, seeking, deleting},
	}
	growthMemory = quantity{
		name: "memory", totalUnit: "MiB", totalScale: 1.0 / mebibyte, eachUnit: "B", eachScale: 1,
		names: []string{liveWhenFilled, liveWhenLoaded, peakWhenFilled},
	}
)

// noiseOf is the least that a figure counts as at the usual size, or chance would decide its ratio.
func noiseOf(name string) float64 {
	switch name {
	case liveWhenFilled, liveWhenLoaded:
		return 256 * kibibyte
	case peakWhenFilled:
		return 4 * mebibyte
	default:
		return 0.005
	}
}

// growthOf compares the cost of a unit at ten times the size with that at the usual one.
func growthOf(name string, atUsual, atTenfold figures) float64 {
	var ratios []float64
	for round, usual := range atUsual[name] {
		ratios = append(ratios, atTenfold[name][round]/growthFactor/max(usual, noiseOf(name)))
	}
	return stats.Median(ratios)
}

func (d dimension) report(usual int, atUsual, atTenfold figures) report {
	tenfold := growthFactor * usual
	table := markdown.Table{
		Title: fmt.Sprintf("Growth from %d to %d %s", usual, tenfold, d.title),
		Header: []string{
			"cost", fmt.Sprint("at ", usual), fmt.Sprint("at ", tenfold),
			fmt.Sprintf("per %s at %d", d.unit, usual), fmt.Sprintf("per %s at %d", d.unit, tenfold), "growth per " + d.unit,
		},
	}
	if d.layout(usual).ledgersEach > 0 {
		table.Note = fmt.Sprintf("The server has `--ledger-max-entries=%d`.", entriesPerLedger)
	}
	var verdicts []verdict
	for _, q := range []quantity{growthTime, growthMemory} {
		worst, worstName := math.Inf(-1), ""
		for _, name := range q.names {
			less, more, growth := stats.Median(atUsual[name]), stats.Median(atTenfold[name]), growthOf(name, atUsual, atTenfold)
			total := func(value float64) string { return markdown.WithUnit(value*q.totalScale, " "+q.totalUnit) }
			each := func(value float64, size int) string {
				return markdown.WithUnit(value*q.eachScale/float64(size), " "+q.eachUnit)
			}
			table.Add(name, total(less), total(more), each(less, usual), each(more, tenfold), markdown.WithUnit(growth, "x"))
			if growth > worst {
				worst, worstName = growth, name
			}
		}
		verdicts = append(verdicts, verdict{
			fmt.Sprintf("ten times the %s: %s per %s, at worst (%s)", d.title, q.name, d.unit, worstName),
			fmt.Sprintf("at most %dx", mostGrowth), worst, "x", worst <= mostGrowth, usual >= d.usual,
		})
	}
	return report{[]markdown.Table{table}, verdicts}
}
