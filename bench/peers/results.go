package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/varve-io/varve/bench/internal/flow"
	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/bench/internal/peer"
	"github.com/varve-io/varve/bench/internal/stats"
	"github.com/varve-io/varve/bench/internal/system"
)

type metric string

const (
	messagesPerSecond   metric = "msg/s"
	cpuPerMillion       metric = "CPU s per million"
	cpuPerGB            metric = "CPU s per GB"
	backlogMiB          metric = "backlog MiB"
	processBytesPerByte metric = "process bytes per byte"
	deviceBytesPerByte  metric = "device bytes per byte"
	p50Millis           metric = "p50 ms"
	p99Millis           metric = "p99 ms"
	peerP50Millis       metric = "peer's p50 ms"
	peerP99Millis       metric = "peer's p99 ms"
	offeredPerSecond    metric = "offered msg/s"
	startSeconds        metric = "start s"
	restartSeconds      metric = "restart s"
	idleMiB             metric = "idle MiB"
	peakMiB             metric = "peak MiB"
	warmUpSeconds       metric = "warm-up s"
	lastPassPercent     metric = "last pass, % of the best before"
	appendSyncMillis    metric = "append and sync ms"
	overwriteSyncMillis metric = "overwrite and sync ms"
	roundTripMillis     metric = "round trip ms"
)

type figures map[metric]float64

func (f figures) String() string {
	var parts []string
	for _, m := range slices.Sorted(maps.Keys(f)) {
		parts = append(parts, fmt.Sprintf("%s=%s", m, markdown.Number(f[m])))
	}
	return strings.Join(parts, ", ")
}

// contender is a server and the client that drives it, by their names. A figure of the server alone has no client.
type contender struct {
	Peer   string `json:",omitempty"`
	Client string `json:",omitempty"`
}

// cell is what is measured once in each round.
type cell struct {
	Workload string
	contender
	// Against is the peer whose latency is compared, at a rate chosen for the two.
	Against string `json:",omitempty"`
}

func cellOf(w flow.Workload, c contender) cell { return cell{Workload: w.Name, contender: c} }

type sample struct {
	cell
	Mode    system.Mode `json:",omitempty"`
	Figures figures
}

// entrant is a peer that took part.
type entrant struct {
	peer.Description
	Version string
	Clients []clientSettings
}

type clientSettings struct{ Name, Settings string }

// gap is a peer that could not be had.
type gap struct{ Title, Reason string }

// resultsFormat changes when a saved file would be misread.
const resultsFormat = 1

// results is all that a report is made from.
type results struct {
	Format int
	// Setting has a line each on the machine and on the run.
	Setting  []string
	Complete bool
	Entrants []entrant
	Gaps     []gap
	Samples  []sample
}

func loadResults(path string) (*results, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	r := new(results)
	if err := json.Unmarshal(data, r); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if r.Format != resultsFormat {
		return nil, fmt.Errorf("%s is in format %d, and this command reads format %d", path, r.Format, resultsFormat)
	}
	return r, nil
}

func (r *results) save(path string) error {
	data, err := json.MarshalIndent(r, "", "\t")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o644)
}

// add drops the figures that this machine could not give.
func (r *results) add(s sample) {
	maps.DeleteFunc(s.Figures, func(_ metric, value float64) bool { return math.IsNaN(value) || math.IsInf(value, 0) })
	r.Samples = append(r.Samples, s)
}

func (r *results) values(at cell, m metric) (values []float64) {
	for _, s := range r.Samples {
		if value, has := s.Figures[m]; has && s.cell == at {
			values = append(values, value)
		}
	}
	return values
}

// median is NaN for what was not measured, and so is whatever is computed from it.
func (r *results) median(at cell, m metric) float64 { return stats.Median(r.values(at, m)) }

func (r *results) summary(at cell, m metric) string { return markdown.Summary(r.values(at, m)) }

func (r *results) rate(w flow.Workload, c contender) float64 {
	return r.median(cellOf(w, c), messagesPerSecond)
}

// modeOf is empty until the cell has been measured.
func (r *results) modeOf(at cell) system.Mode {
	if i := slices.IndexFunc(r.Samples, func(s sample) bool { return s.cell == at }); i >= 0 {
		return r.Samples[i].Mode
	}
	return ""
}

// contenders are in the order of the report.
func (r *results) contenders() (all []contender) {
	for _, e := range r.Entrants {
		for _, client := range e.Clients {
			all = append(all, contender{e.Name, client.Name})
		}
	}
	return all
}

// stores are the contenders apart from the null broker's.
func (r *results) stores() []contender {
	return slices.DeleteFunc(r.contenders(), func(c contender) bool { return c.Peer == peer.Null })
}

// titleOf names the client only where there is a choice.
func titleOf(c contender) string {
	title := c.Peer
	for _, p := range peer.All(peer.Options{}) {
		if p.Name == c.Peer {
			title = p.Title
		}
	}
	if slices.Contains(pulsarClients, c.Client) {
		return title + " (" + c.Client + ")"
	}
	return title
}
