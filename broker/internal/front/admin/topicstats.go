package admin

import (
	"cmp"
	"fmt"

	"github.com/varve-io/varve/broker/internal/service"
)

// topicStats is Pulsar's JSON, less the fields that nothing here measures.
type topicStats struct {
	inflow
	outflow
	StorageSize         int64                        `json:"storageSize"`
	BacklogSize         int64                        `json:"backlogSize"`
	Publishers          []publisherStats             `json:"publishers"`
	WaitingPublishers   int                          `json:"waitingPublishers"`
	Subscriptions       map[string]subscriptionStats `json:"subscriptions"`
	Replication         map[string]replicatorStats   `json:"replication"`
	DeduplicationStatus string                       `json:"deduplicationStatus"`
	TopicEpoch          *uint64                      `json:"topicEpoch,omitempty"`
	CreatedMillis       int64                        `json:"topicCreationTimeStamp"`
	LastPublishMillis   int64                        `json:"lastPublishTimestamp"`
	OffloadedSize       int64                        `json:"offloadedStorageSize"`
	Transactions        int                          `json:"ongoingTxnCount"`
	// The rest are not Pulsar's.
	CompactedSize     int64  `json:"compactedSize"`
	UncompactedSize   int64  `json:"uncompactedSize"`
	CompactionProblem string `json:"compactionProblem,omitempty"`
	BookieSize        int64  `json:"bookieStorageSize"`
	OffloadProblem    string `json:"offloadProblem,omitempty"`
	OverQuota         string `json:"overQuotaReason,omitempty"`
	Terminated        bool   `json:"terminated"`
}

type inflow struct {
	MsgRateIn       float64 `json:"msgRateIn"`
	MsgThroughputIn float64 `json:"msgThroughputIn"`
	MsgInCounter    int64   `json:"msgInCounter"`
	BytesInCounter  int64   `json:"bytesInCounter"`
	AverageMsgSize  float64 `json:"averageMsgSize"`
}

type outflow struct {
	MsgRateOut       float64 `json:"msgRateOut"`
	MsgThroughputOut float64 `json:"msgThroughputOut"`
	MsgOutCounter    int64   `json:"msgOutCounter"`
	BytesOutCounter  int64   `json:"bytesOutCounter"`
}

type clientStats struct {
	Address        string            `json:"address"`
	Role           string            `json:"appId,omitempty"`
	ConnectedSince string            `json:"connectedSince"`
	ClientVersion  string            `json:"clientVersion"`
	Metadata       map[string]string `json:"metadata"`
}

type publisherStats struct {
	ProducerName string `json:"producerName"`
	AccessMode   string `json:"accessMode"`
	inflow
	clientStats
}

type subscriptionStats struct {
	outflow
	Type               string `json:"type,omitempty"`
	IsDurable          bool   `json:"isDurable"`
	IsReplicated       bool   `json:"isReplicated"`
	ActiveConsumerName string `json:"activeConsumerName,omitempty"`
	// MsgBacklog counts entries, as Pulsar's does.
	MsgBacklog          int64             `json:"msgBacklog"`
	MsgBacklogNoDelayed int64             `json:"msgBacklogNoDelayed"`
	MsgDelayed          int64             `json:"msgDelayed"`
	BacklogSize         int64             `json:"backlogSize"`
	UnackedMessages     int64             `json:"unackedMessages"`
	LastAckMillis       int64             `json:"lastAckedTimestamp"`
	Blocked             bool              `json:"blockedSubscriptionOnUnackedMsgs"`
	Properties          map[string]string `json:"subscriptionProperties"`
	Consumers           []consumerStats   `json:"consumers"`
	// HeldBack is always empty: a new Key_Shared consumer waits for single keys, never for a position.
	HeldBack struct{} `json:"consumersAfterMarkDeletePosition"`
	// The rest are not Pulsar's.
	MsgMoving            int64  `json:"msgMoving"`
	MsgBacklogInMessages int64  `json:"msgBacklogInMessages"`
	BacklogAgeMillis     int64  `json:"backlogAgeMillis"`
	StalledReason        string `json:"stalledReason,omitempty"`
	WaitsFor             string `json:"waitsFor,omitempty"`
}

type consumerStats struct {
	ConsumerName     string     `json:"consumerName"`
	AvailablePermits int64      `json:"availablePermits"`
	UnackedMessages  int64      `json:"unackedMessages"`
	Blocked          bool       `json:"blockedConsumerOnUnackedMsgs"`
	LastFlowMillis   int64      `json:"lastConsumedFlowTimestamp"`
	KeyHashRanges    [][2]int32 `json:"keyHashRangeArrays,omitempty"`
	outflow
	clientStats
}

var typeNames = map[service.SubscriptionType]string{
	service.Exclusive: "Exclusive", service.Shared: "Shared", service.Failover: "Failover", service.KeyShared: "Key_Shared",
}

func newTopicStats() topicStats {
	return topicStats{Publishers: []publisherStats{}, Subscriptions: map[string]subscriptionStats{}, Replication: map[string]replicatorStats{}}
}

func readStats(t *service.Topic) (topicStats, error) {
	stats := newTopicStats()
	from, err := t.Stats()
	if err != nil {
		return stats, err
	}
	stats.inflow.add(inflowOf(from.In))
	stats.outflow, stats.StorageSize, stats.BacklogSize = outflowOf(from.Out), from.StoredBytes, from.BacklogBytes
	stats.TopicEpoch, stats.Terminated = from.ProducerEpoch, from.Terminated
	stats.OverQuota, stats.Transactions = from.OverQuota, from.Transactions
	stats.CompactedSize, stats.UncompactedSize, stats.CompactionProblem = from.Compaction.Bytes, from.Compaction.UncompactedBytes, from.Compaction.Problem
	stats.OffloadedSize, stats.BookieSize, stats.OffloadProblem = from.Offload.Bytes, from.Offload.BookieBytes, from.Offload.Problem
	stats.CreatedMillis, stats.LastPublishMillis = from.CreatedMillis, from.LastMillis
	stats.DeduplicationStatus = map[bool]string{false: "Disabled", true: "Enabled"}[from.Deduplicating]
	for _, p := range from.Producers {
		if p.Waiting {
			stats.WaitingPublishers++
			continue
		}
		publisher := publisherStats{ProducerName: p.Name, AccessMode: p.Access.String(), clientStats: clientOf(p.About)}
		publisher.add(inflowOf(p.In))
		stats.Publishers = append(stats.Publishers, publisher)
	}
	for _, s := range from.Subscriptions {
		stats.Subscriptions[s.Name] = subscriptionOf(s)
	}
	for _, link := range from.Links {
		stats.Replication[link.Cluster] = replicatorOf(link)
	}
	return stats, nil
}

func subscriptionOf(s service.SubscriptionStats) subscriptionStats {
	stats := subscriptionStats{
		outflow: outflowOf(s.Out), IsDurable: s.Durable, IsReplicated: s.Replicated, Properties: orEmpty(s.Properties), Consumers: []consumerStats{},
		MsgBacklog: s.BacklogEntries, MsgBacklogNoDelayed: s.BacklogEntries - s.Delayed, MsgDelayed: s.Delayed, BacklogSize: s.BacklogBytes,
		MsgBacklogInMessages: s.BacklogMessages, UnackedMessages: s.Unacked, Blocked: s.Blocked, StalledReason: s.Stall.Words, WaitsFor: string(s.Stall.Reason), MsgMoving: s.Moving,
		BacklogAgeMillis: s.BacklogAge.Milliseconds(), LastAckMillis: max(s.LastAck.UnixMilli(), 0),
	}
	for _, c := range s.Consumers {
		if stats.Type = typeNames[s.Type]; c.Active && !s.Type.IsShared() {
			stats.ActiveConsumerName = c.Name
		}
		consumer := consumerStats{
			ConsumerName: c.Name, AvailablePermits: c.Permits, UnackedMessages: c.Unacked, Blocked: c.Blocked,
			LastFlowMillis: max(c.LastFlow.UnixMilli(), 0), outflow: outflowOf(c.Out), clientStats: clientOf(c.About),
		}
		for _, keys := range c.Ranges {
			consumer.KeyHashRanges = append(consumer.KeyHashRanges, [2]int32{keys.First, keys.Last})
		}
		stats.Consumers = append(stats.Consumers, consumer)
	}
	return stats
}

func clientOf(about service.About) clientStats {
	return clientStats{about.Address, about.Role, formatTime(about.Since), about.Version, orEmpty(about.Metadata)}
}

func inflowOf(t service.Traffic) inflow {
	return inflow{MsgRateIn: t.MessageRate, MsgThroughputIn: t.BytesRate, MsgInCounter: t.Messages, BytesInCounter: t.Bytes}
}

func outflowOf(t service.Traffic) outflow {
	return outflow{t.MessageRate, t.BytesRate, t.Messages, t.Bytes}
}

// add also works out the average.
func (f *inflow) add(more inflow) {
	f.MsgRateIn += more.MsgRateIn
	f.MsgThroughputIn += more.MsgThroughputIn
	f.MsgInCounter += more.MsgInCounter
	f.BytesInCounter += more.BytesInCounter
	if f.MsgRateIn > 0 {
		f.AverageMsgSize = f.MsgThroughputIn / f.MsgRateIn
	}
}

func (f *outflow) add(more outflow) {
	f.MsgRateOut += more.MsgRateOut
	f.MsgThroughputOut += more.MsgThroughputOut
	f.MsgOutCounter += more.MsgOutCounter
	f.BytesOutCounter += more.BytesOutCounter
}

// add takes the partitions in order. A client is listed once for each partition that it is attached to.
func (s *topicStats) add(index int, partition topicStats) {
	s.inflow.add(partition.inflow)
	s.outflow.add(partition.outflow)
	s.StorageSize += partition.StorageSize
	s.BacklogSize += partition.BacklogSize
	s.OffloadedSize += partition.OffloadedSize
	s.BookieSize += partition.BookieSize
	s.Transactions += partition.Transactions
	s.CompactedSize += partition.CompactedSize
	s.UncompactedSize += partition.UncompactedSize
	s.CompactionProblem = cmp.Or(s.CompactionProblem, partition.CompactionProblem)
	s.OffloadProblem = cmp.Or(s.OffloadProblem, partition.OffloadProblem)
	s.WaitingPublishers += partition.WaitingPublishers
	s.Publishers = append(s.Publishers, partition.Publishers...)
	s.DeduplicationStatus = cmp.Or(s.DeduplicationStatus, partition.DeduplicationStatus)
	s.CreatedMillis = min(cmp.Or(s.CreatedMillis, partition.CreatedMillis), partition.CreatedMillis)
	s.LastPublishMillis = max(s.LastPublishMillis, partition.LastPublishMillis)
	s.OverQuota = cmp.Or(s.OverQuota, partition.OverQuota)
	s.Terminated = partition.Terminated && (index == 0 || s.Terminated)
	for cluster, more := range partition.Replication {
		total, seen := s.Replication[cluster]
		total.Connected = more.Connected && (!seen || total.Connected)
		total.add(index, more)
		s.Replication[cluster] = total
	}
	for name, more := range partition.Subscriptions {
		total, seen := s.Subscriptions[name]
		if !seen {
			total = subscriptionStats{IsDurable: more.IsDurable, IsReplicated: more.IsReplicated, Properties: more.Properties, Consumers: []consumerStats{}}
		}
		total.add(index, more)
		s.Subscriptions[name] = total
	}
}

func (s *subscriptionStats) add(index int, more subscriptionStats) {
	s.outflow.add(more.outflow)
	s.MsgBacklog += more.MsgBacklog
	s.MsgMoving += more.MsgMoving
	s.MsgBacklogNoDelayed += more.MsgBacklogNoDelayed
	s.MsgBacklogInMessages += more.MsgBacklogInMessages
	s.MsgDelayed += more.MsgDelayed
	s.BacklogSize += more.BacklogSize
	s.UnackedMessages += more.UnackedMessages
	s.BacklogAgeMillis, s.LastAckMillis = max(s.BacklogAgeMillis, more.BacklogAgeMillis), max(s.LastAckMillis, more.LastAckMillis)
	s.Type, s.Blocked, s.Consumers = cmp.Or(s.Type, more.Type), s.Blocked || more.Blocked, append(s.Consumers, more.Consumers...)
	if s.StalledReason == "" && more.StalledReason != "" {
		s.StalledReason, s.WaitsFor = fmt.Sprintf("partition %d: %s", index, more.StalledReason), more.WaitsFor
	}
	s.WaitsFor = cmp.Or(s.WaitsFor, more.WaitsFor)
}
