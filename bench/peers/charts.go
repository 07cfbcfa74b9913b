package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/varve-io/varve/bench/internal/chart"
	"github.com/varve-io/varve/bench/internal/flow"
	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/bench/internal/peer"
)

// saveCharts writes those that have anything to show.
func saveCharts(r *results, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	sideBySide := []flow.Workload{flow.Publish100B, flow.Live100B, flow.Publish1K, flow.Live1K, flow.PublishUnbatched, flow.LiveUnbatched}
	for name, c := range map[string]chart.Chart{
		"throughput": workloadChart(r, "Messages per second (more is better)", messagesPerSecond, sideBySide),
		"cpu":        workloadChart(r, "Server CPU seconds per GB (less is better)", cpuPerGB, []flow.Workload{flow.Publish1K, flow.Live1K}),
		"p99":        duelChart(r),
		"memory":     memoryChart(r),
	} {
		if svg := c.SVG(); svg != "" {
			if err := os.WriteFile(filepath.Join(dir, name+".svg"), []byte(svg), 0o644); err != nil {
				return err
			}
		}
	}
	return nil
}

func barOf(c contender, value float64) chart.Bar {
	return chart.Bar{Label: titleOf(c), Value: value, Ours: c.Peer == peer.Varve}
}

func workloadChart(r *results, title string, m metric, shown []flow.Workload) chart.Chart {
	c := chart.Chart{Title: title}
	for _, w := range shown {
		panel := chart.Panel{Title: w.Title}
		for _, of := range r.stores() {
			panel.Add(barOf(of, r.median(cellOf(w, of), m)))
		}
		c.Add(panel)
	}
	return c
}

// duelChart has a panel for each pair, since each has a rate of its own.
func duelChart(r *results) chart.Chart {
	c := chart.Chart{Title: "End-to-end p99 in ms, at half of the slower side's peak (less is better)"}
	for _, v := range latencyRivalries() {
		for _, w := range halfPeaks {
			at := v.duelCell(w)
			panel := chart.Panel{Title: fmt.Sprintf("%s, %s msg/s", w.Title, markdown.Number(r.median(at, offeredPerSecond)))}
			panel.Add(barOf(v.varve(), r.median(at, p99Millis)))
			panel.Add(barOf(v.peer, r.median(at, peerP99Millis)))
			c.Add(panel)
		}
	}
	return c
}

func memoryChart(r *results) chart.Chart {
	c := chart.Chart{Title: "Peak resident memory in MiB (less is better)"}
	loaded, whole := chart.Panel{Title: "Under the same load, for those that kept up"}, chart.Panel{Title: "In a whole round, each at its own full rate"}
	for _, e := range r.Entrants {
		of := contender{Peer: e.Name}
		if r.keptUp(of) {
			loaded.Add(barOf(of, r.median(cellOf(sameLoad, of), peakMiB)))
		}
		whole.Add(barOf(of, r.median(cellOf(wholeRound, of), peakMiB)))
	}
	c.Add(loaded)
	c.Add(whole)
	return c
}
