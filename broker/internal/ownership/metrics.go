package ownership

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	revocations, handovers, splits      prometheus.Counter
	bundles, peers, load, held, inDoubt prometheus.Gauge
}

func newMetrics(registry prometheus.Registerer) metrics {
	with := promauto.With(registry)
	gauge := func(name, help string) prometheus.Gauge {
		return with.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	return metrics{
		revocations: counter("varve_broker_revocations_total", "Leases of dead brokers that this one revoked."),
		handovers:   counter("varve_bundle_handovers_total", "Bundles that this broker gave away."),
		splits:      counter("varve_bundle_splits_total", "Bundles that this broker split."),
		bundles:     gauge("varve_bundles", "Bundles that this broker owns."),
		peers:       gauge("varve_broker_peers", "Other brokers that answer this one's heartbeats."),
		load:        gauge("varve_broker_load_bytes_per_second", "The load that bundles are balanced by."),
		held:        gauge("varve_broker_held_requests", "Lookups and requests for topics that are waiting for an owner."),
		inDoubt:     gauge("varve_broker_lease_in_doubt", "1 while this broker cannot be sure of its lease."),
	}
}

func (s metrics) observe(m *Member) {
	answering, inDoubt := 0, 0
	for _, p := range m.peers {
		if p.isAnswering() {
			answering++
		}
	}
	if m.InDoubt() {
		inDoubt = 1
	}
	s.bundles.Set(float64(m.bundles.counts[m.id]))
	s.peers.Set(float64(answering))
	s.load.Set(float64(m.load.total))
	s.held.Set(float64(len(m.requests)))
	s.inDoubt.Set(float64(inDoubt))
}
