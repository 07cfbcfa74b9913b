package export

import (
	"time"

	"github.com/varve-io/varve/broker/internal/topic"
)

// The places of a topic's totals in its flow.
const (
	messagesIn = iota
	bytesIn
	messagesOut
	bytesOut
	byLatency
	bySize      = byLatency + len(topic.Writes{}.ByLatency)
	topicTotals = bySize + len(topic.Writes{}.BySize)
)

// The places of a subscription's, and of those of one direction of a link.
const (
	messages = iota
	bytes
	redelivered
)

// topicView is a reading with what a survey has worked out from it.
type topicView struct {
	*topic.Reading
	flow
	subscriptions []subscriptionView
	links         []linkView

	// The rest is set once it is known what is named, and its backlogs are dated.
	backlog, ageSeconds float64
	// sentToNamed is what the counters of its subscriptions have added.
	sentToNamed [2]float64
}

type subscriptionView struct {
	*topic.SubscriptionReading
	flow
	ageSeconds float64
}

type linkView struct {
	*topic.LinkReading
	in, out    flow
	ageSeconds float64
}

func (v *topicView) part(k kind, name string) subject { return subject{k, v.Name, name} }

func (v *topicView) measure(ms *meters, now time.Time) {
	totals := [topicTotals]int64{v.In.Messages, v.In.Bytes, v.Out.Messages, v.Out.Bytes}
	if v.Writes != nil {
		copy(totals[byLatency:], v.Writes.ByLatency[:])
		copy(totals[bySize:], v.Writes.BySize[:])
	}
	v.flow = ms.read(v.part(ofTopic, ""), v.In.Since, now, totals[:]...)
	v.subscriptions = make([]subscriptionView, len(v.Subscriptions))
	for i := range v.Subscriptions {
		s := &v.Subscriptions[i]
		v.subscriptions[i] = subscriptionView{
			SubscriptionReading: s, flow: ms.read(v.part(ofSubscription, s.Name), s.Out.Since, now, s.Out.Messages, s.Out.Bytes, s.Redelivered),
		}
	}
	for i := range v.Links {
		l := &v.Links[i]
		v.links = append(v.links, linkView{
			LinkReading: l,
			in:          ms.read(v.part(ofInbound, l.Cluster), l.In.Since, now, l.In.Messages, l.In.Bytes),
			out:         ms.read(v.part(ofLink, l.Cluster), l.Out.Since, now, l.Out.Messages, l.Out.Bytes),
		})
	}
}

func ageSeconds(lag topic.Lag, now time.Time) float64 {
	if lag.Millis == 0 {
		return 0
	}
	return float64(max(now.UnixMilli()-lag.Millis, 0)) / 1000
}

// candidates appends the topic, which brings its links, and then its subscriptions. An entry of backlog, a second of
// its age and a message a second weigh the same, so whatever is stuck outweighs everything else in the end.
func (v *topicView) candidates(all []candidate, now time.Time) []candidate {
	first := len(all)
	all = append(all, candidate{
		subject: v.part(ofTopic, ""), weight: v.rateOf(messagesIn) + v.rateOf(messagesOut), cost: len(topicFamilies) + len(v.links)*len(linkFamilies),
	})
	for _, l := range v.links {
		all[first].weight += float64(l.Entries) + ageSeconds(l.Lag, now)
	}
	for _, s := range v.subscriptions {
		weight := float64(s.Entries-s.Delayed) + ageSeconds(s.Lag, now) + s.rateOf(messages)
		all = append(all, candidate{subject: v.part(ofSubscription, s.Name), weight: weight, cost: subscriptionCost})
		all[first].weight += weight
	}
	return all
}
