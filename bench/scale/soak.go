package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/host"
	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/bench/internal/swarm"
	"github.com/varve-io/varve/internal/units"
)

const (
	soakSamples = 240
	// Samples are never closer than this, nor looks at the disk further apart than that.
	leastSampleEvery, capCheckEvery = 50 * time.Millisecond, time.Second
)

// The series of a soak.
const (
	messageRate  = "messages consumed a second"
	residentMiB  = "resident memory, MiB"
	heapMiB      = "heap, MiB"
	diskMiB      = "disk use, MiB"
	goroutines   = "goroutines"
	openFiles    = "open files"
	metastoreKiB = "etcd in use, KiB"
)

// timeline has a value of each series for each time.
type timeline struct {
	seconds []float64
	series  figures
}

type soak struct {
	*trial
	server    standalone
	consumers *swarm.Consumers
	timeline
}

func runSoak(ctx context.Context, t *trial) (report, error) {
	s := &soak{trial: t, timeline: timeline{series: figures{}}}
	shape, retention := swarm.Shape{Messages: t.soakBatch, MessageBytes: kibibyte}, fmt.Sprint("--retention=", units.Size(t.soakRetention))
	err := t.withStandalone(ctx, "data", []string{retention}, func(ctx context.Context, server standalone) error {
		s.server = server
		return s.publishAndWatch(ctx, shape)
	})
	if len(s.seconds) == 0 {
		return report{}, errors.Join(err, errors.New("it ended before its first sample"))
	}
	title := fmt.Sprintf("A soak of %v at full rate", time.Duration(s.seconds[len(s.seconds)-1]*float64(time.Second)).Round(time.Second))
	table, verdicts := s.judge(t.soakFor >= full.soakFor)
	table.Title = title
	table.Note = fmt.Sprintf("%d topics with `%s`, in %s. Their consumers checked %s messages. %s",
		t.soakTopics, retention, describe(shape), markdown.Number(float64(s.consumers.Received())), table.Note)
	if t.chartDir != "" {
		err = errors.Join(err, os.MkdirAll(t.chartDir, 0o755), os.WriteFile(filepath.Join(t.chartDir, "soak.svg"), s.chart(title), 0o644))
	}
	return report{[]markdown.Table{table}, verdicts}, err
}

func (s *soak) publishAndWatch(ctx context.Context, shape swarm.Shape) (err error) {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	topics, client := numbered("soak", s.soakTopics), newClient(ctx, s.server.PulsarURL)
	defer client.Close()
	if s.consumers, err = client.Subscribe(swarm.OnEach(topics, subscriptionName), shape); err != nil {
		return err
	}
	producers, err := client.OpenProducers(topics, shape, inFlight)
	if err != nil {
		return err
	}
	s.consumers.Start()

	watching, stopPublishing := context.WithCancel(context.Background())
	go func() {
		defer stopPublishing()
		if err := s.watch(ctx); err != nil {
			abort(err)
		}
	}()
	_, err = s.timed(ctx, "run", s.server.nodes(), func() error {
		if err := publishLive(producers, shape, s.consumers, 1, func() bool { return watching.Err() == nil }); err != nil {
			return err
		}
		return s.consumers.Await(producers.Confirmed)
	})
	abort(err)
	<-watching.Done()
	return err
}

// watch returns nil when the time is up.
func (s *soak) watch(ctx context.Context) error {
	every := max(s.soakFor/soakSamples, leastSampleEvery)
	start, last, received := time.Now(), time.Now(), int64(0)
	for due := start.Add(every); last.Sub(start) < s.soakFor; {
		if err := harness.Sleep(ctx, min(time.Until(due), capCheckEvery)); err != nil {
			return err
		}
		used, err := usedWithin(s.server.dir, s.diskCap)
		if err != nil {
			return err
		}
		now, total := time.Now(), s.consumers.Received()
		if now.Before(due) {
			continue
		}
		if err := s.sample(ctx, now.Sub(start), float64(total-received)/now.Sub(last).Seconds(), used); err != nil {
			return err
		}
		last, received, due = now, total, now.Add(every)
	}
	return nil
}

func usedWithin(dir string, most int64) (int64, error) {
	used, err := host.UsedBytes(dir)
	if err == nil && used > most {
		err = fmt.Errorf("the server takes %d MiB of disk, which is over -disk-cap %v", used>>20, units.Size(most))
	}
	return used, err
}

func (s *soak) sample(ctx context.Context, at time.Duration, rate float64, diskBytes int64) error {
	metrics, err := s.server.api.Metrics(ctx, "go_memstats_heap_alloc_bytes", "go_goroutines", "process_open_fds")
	if err != nil {
		return err
	}
	etcd, err := s.server.api.MetastoreBytes(ctx)
	if err != nil {
		return err
	}
	s.seconds = append(s.seconds, at.Seconds())
	resident := host.ResidentBytes(s.server.pid) / mebibyte
	for name, value := range map[string]float64{
		messageRate: rate, residentMiB: resident, heapMiB: metrics[0] / mebibyte, diskMiB: float64(diskBytes) / mebibyte,
		goroutines: metrics[1], openFiles: metrics[2], metastoreKiB: etcd / kibibyte,
	} {
		s.series.add(name, value)
	}
	if len(s.seconds)%(soakSamples/20) == 0 {
		harness.Progress("  %v: %s messages a second, %.0f MiB resident, %d MiB of disk", at.Round(time.Second), markdown.Number(rate), resident, diskBytes>>20)
	}
	return nil
}
