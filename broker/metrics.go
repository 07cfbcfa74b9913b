package broker

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/varve-io/varve/broker/internal/export"
	"github.com/varve-io/varve/broker/internal/log"
	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/build"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/offload"
)

// TopicMetrics are those that name namespaces, topics and subscriptions, and so are not in Config.Metrics.
func (b *Broker) TopicMetrics() prometheus.Gatherer { return b.exporter }

func (b *Broker) startExport(work context.Context, config Config, metrics *topic.Metrics, policies *policy.Store) {
	metrics.ExportPublishLatency(config.Metrics, config.Cluster)
	promauto.With(config.Metrics).NewGauge(prometheus.GaugeOpts{
		Name: "pulsar_version_info", Help: "1, with Varve's own version.",
		ConstLabels: prometheus.Labels{"cluster": config.Cluster, "version": config.Version, "commit": build.Current().Commit},
	}).Set(1)
	b.exporter = export.New(work, export.Config{
		Cluster: config.Cluster, MaxSeries: int(config.MetricsSeries), Copies: config.Quorum.Write,
		Each: func(visit func(export.Topic)) { b.topics.Each(func(t *topic.Topic) { visit(t) }) },
		Unloaded: export.Unloaded{
			KV: config.KV, Every: config.SweepEvery, Namespaces: func() []policy.Target { return policies.Each(policy.Namespace) },
			Leads: func() bool { return b.cluster == nil || b.cluster.Leads(work) },
		},
	})
}

func exportMemory(config Config, memory *budget.Budget, cache *log.Cache, tier *offload.Tier) {
	with := promauto.With(config.Metrics)
	with.NewGauge(prometheus.GaugeOpts{Name: "varve_memory_budget_bytes", Help: "The budget for messages."}).Set(float64(config.MemoryBytes))
	for use, bytes := range map[string]func() int64{
		"writes": memory.Writes.Used, "lag": memory.Lag.Used, "deliveries": memory.Deliveries.Used, "held": memory.Held.Used, "cache": cache.Bytes,
		"offload": tier.MemoryUsed, "opened": memory.Opened.Used, "moves": memory.Moves.Used,
	} {
		with.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "varve_memory_used_bytes", Help: "The budget in use, by what for.", ConstLabels: prometheus.Labels{"use": use},
		}, func() float64 { return float64(bytes()) })
	}
}
