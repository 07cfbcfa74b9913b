package topic

import (
	"maps"
	"strconv"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
)

func TestReplicationSeriesAreCapped(t *testing.T) {
	registry := prometheus.NewRegistry()
	metrics := NewMetrics(registry)
	for i := range 4 * maxLabelValues {
		metrics.observeReplicated("in", strconv.Itoa(i%(2*maxLabelValues)), 1, 1)
	}
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	counts := map[float64]int{}
	for _, family := range families {
		for _, series := range family.GetMetric() {
			if family.GetName() == "varve_replicated_messages_total" {
				counts[series.GetCounter().GetValue()]++
			}
		}
	}
	if want := map[float64]int{2: maxLabelValues, 2 * maxLabelValues: 1}; !maps.Equal(counts, want) {
		t.Fatalf("the series, by their values, are %v; want %v", counts, want)
	}
}
