package admin

import (
	"net/http"

	"github.com/varve-io/varve/broker/internal/service"
)

func (rs routes) statsRoutes() []route {
	return []route{
		{
			pattern: "GET " + topicPath + "/stats", needs: service.Look, summary: "Get a topic's statistics",
			answer: rs.stats, query: "excludePublishers excludeConsumers", gives: topicStats{},
		},
		{
			pattern: "GET " + topicPath + "/partitioned-stats", needs: service.Look, summary: "Get a partitioned topic's statistics",
			answer: rs.partitionedStats, query: "perPartition excludePublishers excludeConsumers", gives: partitionedStats{},
		},
		{
			pattern: "GET " + topicPath + "/internalStats", needs: service.Look, summary: "Get a topic's ledgers and cursors",
			answer: rs.internalStats, gives: internalStats{},
		},
		{
			pattern: "GET " + topicPath + "/partitioned-internalStats", needs: service.Look, summary: "Get each partition's ledgers and cursors",
			answer: rs.partitionedInternalStats, gives: ofPartitions[internalStats]{},
		},
		{
			pattern: "GET " + topicPath + "/layout", needs: service.Look, summary: "Get where a topic's ledgers are kept, and its subscriptions' places in them",
			answer: persistentOnly(rs.layout), gives: service.Layout{},
		},
		{
			pattern: "PUT " + topicPath + "/backlogSize", needs: service.Look, summary: "Estimate the bytes from an id on",
			answer: persistentOnly(rs.backlogSize), takes: messageID{}, gives: int64(0),
		},
		{
			pattern: "POST " + subscriptionPath + "/analyzeBacklog", needs: service.Consume, summary: "Count a backlog's entries and messages",
			answer: persistentOnly(rs.analyzeBacklog), gives: backlogAnalysis{},
		},
	}
}

func (rs routes) layout(c call) (any, error) {
	return rs.onPlain(c, http.StatusMethodNotAllowed, func(t *service.Topic) (any, error) { return rs.service.LayoutOf(c.Context(), c.who, t) })
}

func (rs routes) backlogSize(c call) (any, error) {
	from, err := c.position()
	if err != nil {
		return nil, err
	}
	return rs.onPlain(c, http.StatusMethodNotAllowed, func(t *service.Topic) (any, error) { return t.BytesFrom(from.start(false)) })
}

type backlogAnalysis struct {
	Entries          int64 `json:"entries"`
	Messages         int64 `json:"messages"`
	AcceptedEntries  int64 `json:"filterAcceptedEntries"`
	AcceptedMessages int64 `json:"filterAcceptedMessages"`
}

func (rs routes) analyzeBacklog(c call) (any, error) {
	var from position
	if err := c.decode(&from, "empty"); err != nil {
		return nil, err
	} else if from.LedgerID != nil {
		return nil, refuse(http.StatusNotImplemented, "a backlog is counted whole: give no position")
	}
	return rs.onPlain(c, http.StatusMethodNotAllowed, func(t *service.Topic) (any, error) {
		b, err := t.BacklogOf(c.subscription)
		return backlogAnalysis{b.Entries, b.Messages, b.Entries, b.Messages}, err
	})
}

func (rs routes) stats(c call) (any, error) {
	return rs.onPlain(c, http.StatusNotFound, func(t *service.Topic) (any, error) {
		stats, err := readStats(t)
		return c.excluding(stats), err
	})
}

// excluding leaves out the lists that the call does not want.
func (c call) excluding(stats topicStats) topicStats {
	if c.flag("excludePublishers") {
		stats.Publishers = []publisherStats{}
	}
	if c.flag("excludeConsumers") {
		for name, subscription := range stats.Subscriptions {
			subscription.Consumers = []consumerStats{}
			stats.Subscriptions[name] = subscription
		}
	}
	return stats
}

// statsOfPartitions excludes nothing.
func (rs routes) statsOfPartitions(c call, count uint32) ([]topicStats, error) {
	c = c.as(http.MethodGet, "stats")
	c.URL, c.body = new(*c.URL), nil
	c.URL.RawQuery = ""
	return fanOut[topicStats]{here: loaded(rs, c, readStats)}.gather(rs, c, count)
}

type ofPartitions[T any] struct {
	Metadata   partitionedMetadata `json:"metadata"`
	Partitions map[string]T        `json:"partitions"`
}

type partitionedStats struct {
	topicStats
	ofPartitions[topicStats]
}

func (rs routes) partitionedStats(c call) (any, error) {
	count, err := rs.partitioned(c, http.StatusNotFound)
	if err != nil {
		return nil, err
	}
	partitions, err := rs.statsOfPartitions(c, count)
	total, each := newTopicStats(), ofPartitions[topicStats]{partitionedMetadata{count}, map[string]topicStats{}}
	// Unlike the other flags, it is on unless it is given.
	perPartition := c.flag("perPartition") || !c.URL.Query().Has("perPartition")
	for index, stats := range partitions {
		stats = c.excluding(stats)
		total.add(index, stats)
		if perPartition {
			each.Partitions[partitionOf(c.topic, index).String()] = stats
		}
	}
	return partitionedStats{total, each}, err
}

func (rs routes) internalStats(c call) (any, error) {
	return rs.onPlain(c, http.StatusNotFound, func(t *service.Topic) (any, error) { return readInternalStats(t) })
}

func (rs routes) partitionedInternalStats(c call) (any, error) {
	count, err := rs.partitioned(c, http.StatusNotFound)
	if err != nil {
		return nil, err
	}
	partitions, err := fanOut[internalStats]{here: loaded(rs, c, readInternalStats)}.gather(rs, c.as(http.MethodGet, "internalStats"), count)
	each := ofPartitions[internalStats]{partitionedMetadata{count}, map[string]internalStats{}}
	for index, stats := range partitions {
		each.Partitions[partitionOf(c.topic, index).String()] = stats
	}
	return each, err
}
