package check

import (
	"github.com/varve-io/varve/test/chaos/history"
)

// Progress wants each lasting client, on each of its topics, to get something done after healing.
var Progress = Check{"the same clients make progress after healing", func(h *history.History, report reporter) {
	for _, surrender := range h.Surrenders {
		report("%s gave up: %s", surrender.Client, surrender.Reason)
	}
	gotOn := map[onTopic]bool{}
	for send := range confirmedSends(h) {
		if send.Began > h.Healed {
			gotOn[onTopic{send.Producer, send.ID.Topic}] = true
		}
	}
	for _, read := range h.Reads {
		if read.At > h.Healed {
			gotOn[onTopic{read.Reader, read.ID.Topic}] = true
		}
	}
	for _, ack := range h.Acks {
		if ack.Outcome == history.Confirmed && ack.Began > h.Healed {
			gotOn[onTopic{ack.Consumer, ack.ID.Topic}] = true
		}
	}
	for _, client := range h.Clients {
		for _, topic := range client.Topics {
			if !gotOn[onTopic{client.Name, topic}] {
				report("%s %s has done nothing on %s since %v", client.Role, client.Name, topic, h.Healed)
			}
		}
	}
}}

// Drained wants the lasting clients to have every answer, and to have reached each topic's last confirmed message.
var Drained = Check{"the same clients catch up after healing", func(h *history.History, report reporter) {
	placed, unseen := placedSends(h)
	last := map[string]history.ID{}
	for _, send := range placed {
		if id, found := last[send.ID.Topic]; !found || id.Compare(send.ID) < 0 {
			last[send.ID.Topic] = send.ID
		}
	}
	reached, waiting := map[onTopic]bool{}, map[string]int{}
	for _, read := range h.Reads {
		if read.ID == last[read.ID.Topic] {
			reached[onTopic{read.Reader, read.ID.Topic}] = true
		}
	}
	for _, d := range h.Deliveries {
		if !d.Final && d.ID == last[d.ID.Topic] {
			reached[onTopic{d.Subscription, d.ID.Topic}] = true
		}
	}
	for _, send := range h.Sends {
		if send.Ended == 0 {
			waiting[send.Producer]++
		}
	}

	followers := subscriptions(h)
	for _, client := range h.Clients {
		if client.Role == history.Reader {
			followers = append(followers, onTopic{client.Name, client.Topics[0]})
		}
		if sends := waiting[client.Name]; sends > 0 {
			report("%s has no answer to %d sends", client.Name, sends)
		}
	}
	for _, f := range followers {
		if id, found := last[f.topic]; found && !reached[f] {
			report("%s never got %v", f.name, id)
		}
		for _, send := range unseen {
			if send.ID.Topic == f.topic {
				report("%s never got %s, which was confirmed as a repeat", f.name, send.Payload)
			}
		}
	}
}}

// Enough keeps a run from passing for lack of evidence. It wants that many sends confirmed
// before healing, a confirmed ack too if anybody consumes, and a final reading of every topic.
func Enough(sends int) Check {
	return Check{"there is enough to judge by", func(h *history.History, report reporter) {
		confirmed, acked, judged := 0, false, map[string]bool{}
		for topic := range logs(readings(h)) {
			judged[topic] = true
		}
		for send := range confirmedSends(h) {
			if send.Ended <= h.Healed {
				confirmed++
			}
			if !judged[send.ID.Topic] {
				judged[send.ID.Topic] = true
				report("nobody read %s to its end", send.ID.Topic)
			}
		}
		if confirmed < sends {
			report("%d sends were confirmed before healing; want %d", confirmed, sends)
		}
		for _, ack := range h.Acks {
			acked = acked || ack.Outcome == history.Confirmed && ack.Ended <= h.Healed
		}
		if !acked && len(subscriptions(h)) > 0 {
			report("no ack was confirmed before healing")
		}
	}}
}
