package geo

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/varve-io/varve/broker/internal/topic"
)

type lagCollector struct {
	each                    func(func(*topic.Topic))
	backlog, delay, stalled *prometheus.Desc
}

// ExportLag registers gauges of the topics that each visits. The registry may be nil.
func ExportLag(registry prometheus.Registerer, each func(func(*topic.Topic))) {
	gauge := func(name, help string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, []string{"remote_cluster"}, nil)
	}
	if registry != nil {
		registry.MustRegister(lagCollector{
			each:    each,
			backlog: gauge("varve_replication_backlog_entries", "Entries that another cluster has yet to confirm."),
			delay:   gauge("varve_replication_delay_seconds", "The age of the oldest of those."),
			stalled: gauge("varve_replication_stalled_topics", "Topics and partitions that cannot replicate to it."),
		})
	}
}

func (c lagCollector) Describe(to chan<- *prometheus.Desc) {
	to <- c.backlog
	to <- c.delay
	to <- c.stalled
}

func (c lagCollector) Collect(to chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeWithin)
	defer cancel()
	type total struct{ backlog, delay, stalled float64 }
	totals := map[string]total{}
	links, _ := gather(ctx, c.each, false)
	for _, link := range links {
		t := totals[link.Cluster]
		totals[link.Cluster] = total{t.backlog + float64(link.BacklogEntries), max(t.delay, link.Delay.Seconds()), t.stalled + float64(min(len(link.Stalled), 1))}
	}
	for cluster, t := range totals {
		to <- prometheus.MustNewConstMetric(c.backlog, prometheus.GaugeValue, t.backlog, cluster)
		to <- prometheus.MustNewConstMetric(c.delay, prometheus.GaugeValue, t.delay, cluster)
		to <- prometheus.MustNewConstMetric(c.stalled, prometheus.GaugeValue, t.stalled, cluster)
	}
}
