package export

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	dto "github.com/prometheus/client_model/go"
)

// page is the answer to one scrape. It is built without a registry, which would hash and check each series.
type page struct {
	cluster string
	byName  map[string]*dto.MetricFamily
}

func newPage(cluster string) *page {
	return &page{cluster: cluster, byName: map[string]*dto.MetricFamily{}}
}

// labels takes names and values, alternating, and adds the cluster's. A value that is not UTF-8 would fail the
// whole scrape, so it is quoted, which keeps two such apart.
func (p *page) labels(pairs ...string) []*dto.LabelPair {
	labels := []*dto.LabelPair{{Name: new("cluster"), Value: &p.cluster}}
	for ; len(pairs) > 0; pairs = pairs[2:] {
		value := pairs[1]
		if !utf8.ValidString(value) {
			value = strconv.Quote(value)
		}
		labels = append(labels, &dto.LabelPair{Name: new(pairs[0]), Value: &value})
	}
	slices.SortFunc(labels, func(a, b *dto.LabelPair) int { return strings.Compare(a.GetName(), b.GetName()) })
	return labels
}

func (p *page) gauge(name, help string, labels []*dto.LabelPair, value float64) {
	p.add(heading{name: name, help: help}, labels, value)
}

func (p *page) add(h heading, labels []*dto.LabelPair, value float64) {
	metric, metricType := &dto.Metric{Label: labels}, dto.MetricType_GAUGE
	if h.isCounter() {
		metric.Counter, metricType = &dto.Counter{Value: &value}, dto.MetricType_COUNTER
	} else {
		metric.Gauge = &dto.Gauge{Value: &value}
	}
	family := p.byName[h.name]
	if family == nil {
		family = &dto.MetricFamily{Name: new(h.name), Help: new(h.help), Type: metricType.Enum()}
		p.byName[h.name] = family
	}
	family.Metric = append(family.Metric, metric)
}

func (p *page) families() []*dto.MetricFamily {
	return slices.SortedFunc(maps.Values(p.byName), func(a, b *dto.MetricFamily) int { return strings.Compare(a.GetName(), b.GetName()) })
}
