package main

import (
	"encoding/xml"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/bench/internal/flow"
	"github.com/varve-io/varve/bench/internal/peer"
)

func mustParse(t *testing.T, args ...string) options {
	t.Helper()
	o, err := parseOptions(args)
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func someResults() *results {
	r := &results{Format: resultsFormat, Complete: true, Entrants: []entrant{
		{Description: peer.Description{Name: peer.Varve, Title: "Varve"}, Clients: []clientSettings{{Name: peer.Stock}}},
	}}
	for _, rate := range []float64{900, 1000, 1300} {
		r.add(sample{cell: cellOf(flow.Live1K, varveStock), Figures: figures{messagesPerSecond: rate, cpuPerGB: math.NaN()}})
	}
	return r
}

func TestSavedSamplesGiveTheSameReport(t *testing.T) {
	r, path := someResults(), filepath.Join(t.TempDir(), "samples.json")
	if err := r.save(path); err != nil {
		t.Fatal(err)
	}
	loaded, err := loadResults(path)
	if err != nil {
		t.Fatal(err)
	}
	if got := report(loaded); got != report(r) || !strings.Contains(got, "1.00k ±20%") {
		t.Errorf("got %s\nwant %s", got, report(r))
	}
	r.Format++
	if err := r.save(path); err != nil {
		t.Fatal(err)
	}
	if _, err := loadResults(path); err == nil {
		t.Error("another format was read")
	}
}

func TestChartsShowOnlyWhatWasMeasured(t *testing.T) {
	dir := t.TempDir()
	if err := saveCharts(someResults(), dir); err != nil {
		t.Fatal(err)
	}
	if files, err := os.ReadDir(dir); len(files) != 1 {
		t.Fatalf("got %v (error: %v)", files, err)
	}
	data, err := os.ReadFile(filepath.Join(dir, "throughput.svg"))
	if err != nil {
		t.Fatal(err)
	}
	var svg struct {
		Bars  []struct{} `xml:"rect"`
		Texts []string   `xml:"text"`
	}
	if err := xml.Unmarshal(data, &svg); err != nil || len(svg.Bars) != 1 || !slices.Contains(svg.Texts, "1.00k") {
		t.Errorf("got %s (error: %v)", data, err)
	}
}

func TestAPeerThatCannotBeHadIsAGap(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	c, err := newComparison(t.Context(), mustParse(t, "-systems", "null,kafka", "-java", missing))
	if err != nil {
		t.Fatal(err)
	}
	if text := report(c.results); len(c.peers) != 1 || !strings.Contains(text, "**Not measured:** Kafka, no fsync (it could not be installed)") || strings.Contains(text, missing) {
		t.Errorf("%d peers are left, and the report is %s", len(c.peers), text)
	}
	if _, err := newComparison(t.Context(), mustParse(t, "-systems", "varve", "-varve", missing)); err == nil {
		t.Error("it went on without Varve")
	}
}

func TestAWorkloadBringsThoseThatItRestsOn(t *testing.T) {
	want := []flow.Workload{flow.Drain, flow.Publish1K, halfPeakBatched, flow.Live1K}
	if got := mustParse(t, "-only", "drain|half-peak-1k-batched").workloads; !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestFlagsOverrideQuick(t *testing.T) {
	if o := mustParse(t, "-rounds", "2", "-quick"); o.rounds != 2 || o.duration >= time.Second {
		t.Errorf("got %d rounds of %v", o.rounds, o.duration)
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	for _, args := range [][]string{
		{"-only", "nothing"}, {"-only", "("}, {"-systems", "varve,other"}, {"-clients", "other"}, {"-rounds", "0"}, {"-duration", "0s"},
		{"-load", "0"}, {"-warm-up", "-1s"}, {"-max-bytes", "1MiB"}, {"-systems", "null", "-profile", "p"}, {"stray"},
	} {
		if _, err := parseOptions(args); err == nil {
			t.Errorf("%q was accepted", args)
		}
	}
}
