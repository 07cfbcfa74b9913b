package admin

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/names"
)

const linksPath = "/varve/replication"

func (rs routes) replicationRoutes() []route {
	const status = subscriptionPath + "/replicatedSubscriptionStatus"
	return []route{
		{
			pattern: "GET " + linksPath, needs: service.Operate, summary: "Get what each other cluster has yet to be sent, and why a link is stalled",
			answer: rs.links, query: "local", gives: []service.LinkStatus{},
		},
		{
			pattern: "DELETE " + topicPath + "/origins/{cluster}", needs: service.Administer, summary: "Take whatever a cluster sends next for new",
			answer: persistentOnly(func(c call) (any, error) {
				return rs.onSubscription(c, func(t *service.Topic) error { return t.ForgetOrigin(c.PathValue("cluster")) })
			}),
		},
		{
			pattern: "GET " + status, needs: service.Consume, summary: "Get whether a subscription is replicated, by partition",
			answer: persistentOnly(rs.isReplicated), gives: map[string]bool{},
		},
		{
			pattern: "POST " + status, needs: service.Consume, summary: "Set whether a subscription is replicated",
			answer: persistentOnly(rs.setReplicated), takes: true, audited: true,
		},
	}
}

func (rs routes) isReplicated(c call) (any, error) {
	return fanOut[map[string]bool]{
		here: func(topic names.Topic) (map[string]bool, error) {
			replicated, err := loaded(rs, c, func(t *service.Topic) (bool, error) { return t.IsReplicated(c.subscription) })(topic)
			return map[string]bool{topic.String(): replicated}, err
		},
		excused: http.StatusNotFound,
	}.answer(rs, c, mergeMaps)
}

func (rs routes) setReplicated(c call) (any, error) {
	var replicated bool
	if err := c.need(&replicated, "true or false"); err != nil {
		return nil, err
	}
	return rs.onSubscription(c, func(t *service.Topic) error { return t.SetReplicated(c.subscription, replicated) })
}

// links adds up every broker's, unless it is asked for this one's alone.
func (rs routes) links(c call) (any, error) {
	total, err := rs.service.Links(c.Context(), c.who, !c.flag("local"))
	if err != nil || c.flag("local") {
		return total, err
	}
	others, failures, err := askOthers[[]service.LinkStatus](rs, c, linksPath, url.Values{"local": {"true"}})
	for i := range total {
		total[i].Add(slices.Concat(others...))
		if len(failures) > 0 && total[i].Problem == "" {
			total[i].Problem = fmt.Sprintf("the topics of one broker are not counted: %v", failures[0])
		}
	}
	return total, err
}

// replicatorStats is Pulsar's JSON for what a topic exchanges with one cluster.
type replicatorStats struct {
	MsgRateIn        float64 `json:"msgRateIn"`
	MsgThroughputIn  float64 `json:"msgThroughputIn"`
	MsgInCount       int64   `json:"msgInCount"`
	BytesInCount     int64   `json:"bytesInCount"`
	MsgRateOut       float64 `json:"msgRateOut"`
	MsgThroughputOut float64 `json:"msgThroughputOut"`
	MsgOutCount      int64   `json:"msgOutCount"`
	BytesOutCount    int64   `json:"bytesOutCount"`
	// Backlog counts entries, as Pulsar's does.
	Backlog       int64  `json:"replicationBacklog"`
	DelaySeconds  int64  `json:"replicationDelayInSeconds"`
	Connected     bool   `json:"connected"`
	InboundSince  string `json:"inboundConnectedSince,omitempty"`
	OutboundSince string `json:"outboundConnectedSince,omitempty"`
	// The rest are not Pulsar's.
	Outbound        bool   `json:"outbound"`
	BacklogMessages int64  `json:"replicationBacklogInMessages"`
	BacklogBytes    int64  `json:"replicationBacklogSize"`
	DelayMillis     int64  `json:"replicationDelayInMillis"`
	AcksWaiting     bool   `json:"acknowledgementsWaiting"`
	StalledReason   string `json:"stalledReason,omitempty"`
}

func replicatorOf(l service.LinkStats) replicatorStats {
	stats := replicatorStats{
		MsgRateIn: l.In.MessageRate, MsgThroughputIn: l.In.BytesRate, MsgInCount: l.In.Messages, BytesInCount: l.In.Bytes,
		MsgRateOut: l.Out.MessageRate, MsgThroughputOut: l.Out.BytesRate, MsgOutCount: l.Out.Messages, BytesOutCount: l.Out.Bytes,
		Backlog: l.BacklogEntries, DelaySeconds: int64(l.Delay.Seconds()), Connected: !l.OutSince.IsZero(),
		Outbound: l.Outbound, BacklogMessages: l.BacklogMessages, BacklogBytes: l.BacklogBytes, DelayMillis: l.Delay.Milliseconds(),
		AcksWaiting: l.Untold, StalledReason: l.Stalled,
	}
	if !l.InSince.IsZero() {
		stats.InboundSince = formatTime(l.InSince)
	}
	if stats.Connected {
		stats.OutboundSince = formatTime(l.OutSince)
	}
	return stats
}

func (s *replicatorStats) add(index int, more replicatorStats) {
	s.MsgRateIn += more.MsgRateIn
	s.MsgThroughputIn += more.MsgThroughputIn
	s.MsgInCount += more.MsgInCount
	s.BytesInCount += more.BytesInCount
	s.MsgRateOut += more.MsgRateOut
	s.MsgThroughputOut += more.MsgThroughputOut
	s.MsgOutCount += more.MsgOutCount
	s.BytesOutCount += more.BytesOutCount
	s.Backlog += more.Backlog
	s.BacklogMessages += more.BacklogMessages
	s.BacklogBytes += more.BacklogBytes
	s.AcksWaiting = s.AcksWaiting || more.AcksWaiting
	s.DelaySeconds, s.DelayMillis, s.Outbound = max(s.DelaySeconds, more.DelaySeconds), max(s.DelayMillis, more.DelayMillis), s.Outbound || more.Outbound
	if s.StalledReason == "" && more.StalledReason != "" {
		s.StalledReason = fmt.Sprintf("partition %d: %s", index, more.StalledReason)
	}
}
