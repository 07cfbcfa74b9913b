package admin

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/varve-io/varve/broker/internal/service"
)

const (
	periodsPath = "/varve/broker/traffic"
	// settleFor gives every broker time to end a period, whatever its clock.
	settleFor = 500 * time.Millisecond
)

func (rs routes) trafficRoutes() []route {
	return []route{
		{
			pattern: "GET /varve/traffic", needs: service.Operate, summary: "Get the cluster's rates and times to confirm, for up to 15 minutes",
			answer: rs.traffic, query: "after", gives: traffic{},
		},
		{
			pattern: "GET " + periodsPath, needs: service.Operate, summary: "Get the counts of this broker alone",
			answer: func(c call) (any, error) { return rs.ownPeriods(c) }, query: "after", gives: []service.Period{},
		},
	}
}

type traffic struct {
	Samples  []trafficSample `json:"samples"`
	Problems []string        `json:"problems"`
}

// trafficSample has no times to confirm if nothing was published.
type trafficSample struct {
	AtMillis      int64    `json:"atMillis"`
	RateIn        float64  `json:"msgRateIn"`
	RateOut       float64  `json:"msgRateOut"`
	ThroughputIn  float64  `json:"msgThroughputIn"`
	ThroughputOut float64  `json:"msgThroughputOut"`
	Median        *float64 `json:"confirmMedianSeconds"`
	P99           *float64 `json:"confirmP99Seconds"`
}

func (rs routes) ownPeriods(c call) ([]service.Period, error) {
	after, err := c.count("after")
	if err != nil {
		return nil, err
	}
	return rs.service.Traffic(c.Context(), c.who, after)
}

func (rs routes) traffic(c call) (any, error) {
	settled := time.Now().Add(-settleFor).UnixMilli()
	own, err := rs.ownPeriods(c)
	if err != nil {
		return nil, err
	}
	after, _ := c.count("after") // It has just been read.
	each, failures, err := askOthers[[]service.Period](rs, c, periodsPath, url.Values{"after": {strconv.FormatInt(after, 10)}})
	sums := map[int64]service.Period{}
	for _, p := range slices.Concat(append(each, own)...) {
		if sum := sums[p.EndMillis]; p.EndMillis <= settled {
			sum.Add(p.Counts)
			sums[p.EndMillis] = sum
		}
	}
	all, seconds := traffic{[]trafficSample{}, uncounted(failures)}, service.PeriodLength.Seconds()
	for _, at := range slices.Sorted(maps.Keys(sums)) {
		p := sums[at]
		all.Samples = append(all.Samples, trafficSample{
			at, p.MessagesIn / seconds, p.MessagesOut / seconds, p.BytesIn / seconds, p.BytesOut / seconds, p.Quantile(0.5), p.Quantile(0.99),
		})
	}
	return all, err
}
