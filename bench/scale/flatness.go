package main

import (
	"fmt"
	"slices"

	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/bench/internal/stats"
)

// window is a part of a soak, in fractions of its length.
type window struct{ from, until float64 }

// What comes before the early window is the warm-up.
var earlyWindow, lateWindow = window{0.2, 0.4}, window{0.8, 1}

// A series is flat if its late median is within flatPercent of its early one, plus a slack for what comes in whole steps.
const flatPercent = 10

var flatSeries = []struct {
	name  string
	slack float64
	unit  string
}{{residentMiB, 8, " MiB"}, {heapMiB, 8, " MiB"}, {diskMiB, 256, " MiB"}, {goroutines, 5, ""}, {openFiles, 5, ""}, {metastoreKiB, 64, " KiB"}}

func (l timeline) length() float64 { return l.seconds[len(l.seconds)-1] }

func (l timeline) median(name string, w window) float64 {
	var within []float64
	for i, at := range l.seconds {
		if w.from*l.length() <= at && at <= w.until*l.length() {
			within = append(within, l.series[name][i])
		}
	}
	return stats.Median(within)
}

func (l timeline) judge(isFullSize bool) (table markdown.Table, verdicts []verdict) {
	table.Header = []string{"measure", "early", "late", "late, % of early", "highest"}
	table.Note = fmt.Sprintf("Early and late are the medians from %.0f%% to %.0f%% of the run, and from %.0f%% to its end.", 100*earlyWindow.from, 100*earlyWindow.until, 100*lateWindow.from)
	addRow := func(name string) (early, late float64) {
		early, late = l.median(name, earlyWindow), l.median(name, lateWindow)
		table.Add(numbers(name, early, late, 100*late/early, slices.Max(l.series[name]))...)
		return early, late
	}
	addRow(messageRate)
	for _, s := range flatSeries {
		early, late := addRow(s.name)
		verdicts = append(verdicts, verdict{
			"soak, late against early: " + s.name, fmt.Sprintf("at most %d%%, plus %.0f%s", 100+flatPercent, s.slack, s.unit),
			100 * late / early, "%", late <= early*(100+flatPercent)/100+s.slack, isFullSize,
		})
	}
	return table, verdicts
}
