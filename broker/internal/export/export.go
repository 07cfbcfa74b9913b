// Package export gives the metrics that name namespaces, topics and subscriptions, mostly under Pulsar's names.
// It works only when it is scraped, and names no more than a limit allows: the rest is added up by namespace.
package export

import (
	"context"
	"sync"
	"time"

	dto "github.com/prometheus/client_model/go"

	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/names"
)

const (
	// A survey waits readWithin for topics to answer, and then dateWithin for bookies and etcd.
	readWithin, dateWithin = 3 * time.Second, time.Second
	// reuseFor keeps many scrapers from costing more than one.
	reuseFor = time.Second
	// parallelReadings keeps a survey from getting far ahead of messages in the loops' queue.
	parallelReadings = 64
	// unloadedShare is the part of the limit that is kept for topics which are not loaded: one in this many series.
	unloadedShare = 100
)

// Topic is a loaded *topic.Topic.
type Topic interface {
	Name() names.Topic
	Read(done func(*topic.Reading)) (asked bool)
	Date(first entry.Number, done func(millis int64))
}

// Config describes an Exporter.
type Config struct {
	Cluster string
	// MaxSeries bounds the series that name a topic.
	MaxSeries int
	// Copies is how many bookies hold an entry, where no policy says.
	Copies int
	// Each visits the loaded topics.
	Each     func(visit func(Topic))
	Unloaded Unloaded
}

// Exporter is a prometheus.Gatherer. It is safe for concurrent use.
type Exporter struct {
	config Config
	dates  *dates
	census *census

	mu       sync.Mutex
	sheet    *sheet
	surveyed time.Time
}

// New starts nothing. What scrapes leave running ends with work.
func New(work context.Context, config Config) *Exporter {
	forUnloaded := config.MaxSeries / unloadedShare
	return &Exporter{
		config: config, dates: newDates(), census: &census{work: work, Unloaded: config.Unloaded, maxNamed: forUnloaded},
		sheet: newSheet(config.MaxSeries-forUnloaded, config.Copies),
	}
}

// Gather never fails: it counts the topics that it has had to leave out.
func (e *Exporter) Gather() ([]*dto.MetricFamily, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if time.Since(e.surveyed) >= reuseFor {
		e.survey()
		e.surveyed = time.Now()
	}
	page := newPage(e.config.Cluster)
	e.sheet.writeTo(page)
	e.census.writeTo(page, time.Now())
	page.gauge("varve_metrics_series_limit", "The most series that may name a topic; see --metrics-series.", page.labels(), float64(e.config.MaxSeries))
	return page.families(), nil
}

func (e *Exporter) survey() {
	counted := e.census.refresh()
	answers, unanswered := e.readAll()
	now := time.Now()
	e.sheet.choose(answers, unanswered, now)

	ctx, cancel := context.WithTimeout(context.Background(), dateWithin)
	defer cancel()
	e.dates.settle(ctx, answers, e.sheet.isNamed)
	e.sheet.fill(answers, unanswered, now)
	select {
	case <-counted:
	case <-ctx.Done():
	}
}

// answer is a topic, and what a survey has found out about it.
type answer struct {
	Topic
	view topicView
}

func (e *Exporter) readAll() (answers []answer, unanswered map[names.Topic]bool) {
	var topics []Topic
	e.config.Each(func(t Topic) { topics = append(topics, t) })
	type reply struct {
		from    int
		reading *topic.Reading
	}
	replies, replied := make(chan reply, parallelReadings), make([]bool, len(topics))
	answers = make([]answer, 0, len(topics))
	deadline := time.NewTimer(readWithin)
	defer deadline.Stop()
	for next, waiting, late := 0, 0, false; !late && (next < len(topics) || waiting > 0); {
		if from := next; from < len(topics) && waiting < parallelReadings {
			if next++; topics[from].Read(func(r *topic.Reading) { replies <- reply{from, r} }) {
				waiting++
			}
			continue
		}
		select {
		case r := <-replies:
			if waiting, replied[r.from] = waiting-1, true; r.reading != nil {
				answers = append(answers, answer{topics[r.from], topicView{Reading: r.reading}})
			}
		case <-deadline.C:
			late = true
		}
	}
	unanswered = map[names.Topic]bool{}
	for i, t := range topics {
		if !replied[i] {
			unanswered[t.Name()] = true
		}
	}
	return answers, unanswered
}
