package main

import (
	"context"
	"encoding/xml"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

const met, missed, unmeasured, tooSmall = "met", "missed", "not measured", "too small to judge"

func wantResults(t *testing.T, verdicts []verdict, want ...string) {
	t.Helper()
	var got []string
	for _, row := range targetTable(verdicts).Rows {
		got = append(got, row[len(row)-1])
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestADrainIsJudgedOnTheLeanConsumerAndOnlyIfItWasCold(t *testing.T) {
	drained := func(percent, fromDisk float64) figures {
		return figures{leanConsumer + percentOfDisk: {percent, percent}, leanConsumer + diskPerByte: {1, fromDisk}, stockConsumer + percentOfDisk: {99, 99}}
	}
	alone, interleaved := drain{shape: unbatched}, drain{shape: unbatched, isInterleaved: true}
	wantResults(t, []verdict{
		alone.judge(full, drained(70, 1)), alone.judge(full, drained(69, 1)), interleaved.judge(full, drained(30, 9)), interleaved.judge(full, drained(29, 9)),
		alone.judge(full, drained(200, 0.5)), alone.judge(full, drained(200, math.NaN())), alone.judge(quick, drained(200, 1)),
	}, met, missed, met, missed, unmeasured, unmeasured, tooSmall)
}

func TestASecondReadOrACopyForEachSubscriptionMisses(t *testing.T) {
	f := figures{
		fanOutFigure(coldCase, 10, readsPerByte): {2}, fanOutFigure(coldCase, 1, allocatedPerByte): {3}, fanOutFigure(coldCase, 10, allocatedPerByte): {3.2},
		fanOutFigure(liveCase, 10, readsPerByte): {0}, fanOutFigure(liveCase, 1, allocatedPerByte): {2}, fanOutFigure(liveCase, 10, allocatedPerByte): {11},
	}
	wantResults(t, judgeFanOut(full, f), missed, met, met, missed)
}

func TestActiveTopicsAreComparedWithinEachRound(t *testing.T) {
	judge := func(s sizes, rates ...float64) verdict {
		return active{unbatched}.report(s, &activeSide{rates: []float64{100, 200, 1000}}, &activeSide{rates: rates}).verdicts[0]
	}
	wantResults(t, []verdict{judge(full, 70, 10, 700), judge(full, 69, 200, 690), judge(quick, 100, 200, 1000)}, met, missed, tooSmall)
}

func TestIdleCPUNeedsTheWholeTime(t *testing.T) {
	wantResults(t, judgeIdle(full, "", resting{residentBytes: 1<<30 - 1, cpuPercent: 2}), met, missed)
	wantResults(t, judgeIdle(full, "", resting{residentBytes: 1 << 30, cpuPercent: 1.9}), missed, met)
	brief := full
	brief.idle = time.Minute
	wantResults(t, judgeIdle(brief, "", resting{}), met, tooSmall)
}

func TestFailoverIsJudgedOnItsWorstRound(t *testing.T) {
	wantResults(t, []verdict{judgeFailover(full, figures{allWritable: {1, 10, 1}}), judgeFailover(full, figures{allWritable: {9.9}})}, missed, met)
}

func TestGrowthMissesWhereAnyCostIsQuadratic(t *testing.T) {
	judge := func(size int, name string, atUsual, atTenfold float64) []verdict {
		less, more := figures{}, figures{}
		for _, linear := range slices.Concat(growthTime.names, growthMemory.names) {
			less.add(linear, 1e8)
			more.add(linear, 1e9)
		}
		less[name], more[name] = []float64{atUsual}, []float64{atTenfold}
		return growingTopics.report(size, less, more).verdicts
	}
	usual := growingTopics.usual
	wantResults(t, judge(usual, seeking, 1, 20), met, met)
	wantResults(t, judge(usual, seeking, 1, 21), missed, met)
	wantResults(t, judge(usual, liveWhenLoaded, 1e6, 1e8), met, missed)
	wantResults(t, judge(usual, seeking, 0.001, 0.05), met, met)
	wantResults(t, judge(usual, liveWhenLoaded, -1e4, 1e8), met, missed)
	wantResults(t, judge(usual-1, seeking, 1, 100), tooSmall, tooSmall)
}

func soakWhere(changed string, valueAt func(sample int) float64) timeline {
	l := timeline{series: figures{}}
	for sample := 1; sample <= 100; sample++ {
		l.seconds = append(l.seconds, 12*float64(sample))
		for _, name := range []string{messageRate, residentMiB, heapMiB, diskMiB, goroutines, openFiles, metastoreKiB} {
			l.series.add(name, 1000)
		}
		l.series[changed][sample-1] = valueAt(sample)
	}
	return l
}

func TestALeakIsNotFlatAndAWarmUpOrASawtoothIs(t *testing.T) {
	judge := func(name string, valueAt func(int) float64) []verdict {
		_, verdicts := soakWhere(name, valueAt).judge(true)
		return verdicts
	}
	wantResults(t, judge(goroutines, func(i int) float64 { return 100 + float64(i)/2 }), met, met, met, missed, met, met)
	wantResults(t, judge(residentMiB, func(i int) float64 { return 30 * float64(min(i, 20)) }), met, met, met, met, met, met)
	wantResults(t, judge(diskMiB, func(i int) float64 { return 1000 * float64(1+i%5) }), met, met, met, met, met, met)
}

func TestTheChartIsWellFormedEvenWithUnknownValues(t *testing.T) {
	svg := soakWhere(residentMiB, func(int) float64 { return math.NaN() }).chart("a < b")
	var parsed struct {
		Title string `xml:"title"`
		Lines []struct {
			Points string `xml:"points,attr"`
		} `xml:"polyline"`
	}
	if err := xml.Unmarshal(svg, &parsed); err != nil || parsed.Title != "a < b" || len(parsed.Lines) != 7 || strings.Contains(string(svg), "NaN") {
		t.Fatalf("got error %v for:\n%s", err, svg)
	}
	if points := strings.Fields(parsed.Lines[0].Points); len(points) != 100 || points[99] != "740.0,56.0" {
		t.Errorf("a series at the top of its panel has the points %v", points)
	}
}

func TestTheSoakGivesUpOverItsDiskCap(t *testing.T) {
	dir := t.TempDir()
	if err := diskProbe(dir).write(2 << 20); err != nil {
		t.Fatal(err)
	}
	s := &soak{trial: &trial{options: options{sizes: quick, diskCap: 1 << 20}}, server: standalone{dir: dir}}
	if err := s.watch(t.Context()); err == nil || !strings.Contains(err.Error(), "-disk-cap") {
		t.Errorf("got error %v", err)
	}
}

func TestAFailedWorkloadFailsTheRunAndMeetsNothing(t *testing.T) {
	lost := errors.New("a message was lost")
	giving := func(measure string, err error) workload {
		return workload{measure, 1, func(_ context.Context, t *trial) (report, error) {
			return report{verdicts: []verdict{{measure: measure, isMet: true, isFullSize: true}}}, errors.Join(err, os.WriteFile(filepath.Join(t.scratch, "data"), nil, 0o644))
		}}
	}
	var out strings.Builder
	o := options{dir: t.TempDir(), workloads: []workload{giving("lossy", lost), giving("sound", nil)}}
	err := runWorkloads(t.Context(), o, &out)
	rows := strings.Join(strings.Fields(out.String()), " ")
	if !errors.Is(err, lost) || strings.Count(rows, "lossy") != 1 || !strings.Contains(rows, "| lossy | it runs to its end | n/a | failed |") || !strings.HasSuffix(rows, "| sound | | 0.000 | met |") {
		t.Errorf("got error %v, and:\n%s", err, &out)
	}
	if left, err := os.ReadDir(o.dir); err != nil || len(left) > 0 {
		t.Errorf("%v is left (error: %v)", left, err)
	}
}

func TestOptions(t *testing.T) {
	o, err := parseOptions([]string{"-connections", "7", "-quick", "-only", "^active", "-broker-flags", "--a=1 --b=2"})
	if err != nil || o.connections != 7 || o.idleTopics != quick.idleTopics || !slices.Equal(namesOf(o.workloads), []string{"active-1k", "active-16k"}) || len(o.brokerFlags) != 2 {
		t.Errorf("got %+v (error: %v)", o, err)
	}
	if o, err = parseOptions(nil); err != nil || o.sizes != full || slices.Contains(namesOf(o.workloads), soakWorkload.name) {
		t.Errorf("the defaults are %+v (error: %v)", o, err)
	}
	for _, args := range [][]string{{"-only", "nothing"}, {"-only", "("}, {"-rounds", "-1"}, {"-idle", "0s"}, {"-connections", "0"}, {"-backlog", "1KiB"}, {"-interleaved", "1MiB"}, {"-soak-batch", "0"}, {"stray"}} {
		if _, err := parseOptions(args); err == nil {
			t.Errorf("%q was accepted", args)
		}
	}
}
