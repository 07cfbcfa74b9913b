package preview

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/units"
)

// MaxListed bounds the topics that an Effect lists. Its totals count the others too.
const MaxListed = 1000

// Effect is what a change would do at once, beyond what is due anyway. A partitioned topic counts once, and so does each of its subscriptions.
type Effect struct {
	Totals
	// Summary says the totals in sentences. It is never empty.
	Summary []string `json:"summary"`
	// Topics are the topics and partitions that are affected, worst first.
	Topics []Topic `json:"topics"`

	deleted map[[2]string]bool
}

// Totals are over all topics and subscriptions. A message counts once for each subscription that it affects.
type Totals struct {
	DeletedNamespaces    int64 `json:"deletedNamespaces"`
	DeletedTopics        int64 `json:"deletedTopics"`
	DeletedSubscriptions int64 `json:"deletedSubscriptions"`
	// DeletedMessages and DeletedBytes would leave storage.
	DeletedMessages int64 `json:"deletedMessages"`
	DeletedBytes    int64 `json:"deletedBytes"`
	// Dropped are not acknowledged and would not be delivered, and Repeated are and would be delivered again.
	Dropped      int64 `json:"droppedMessages"`
	DeadLettered int64 `json:"deadLetteredMessages"`
	Repeated     int64 `json:"repeatedMessages"`
	// Stranded have yet to reach another cluster or topic, and never would.
	Stranded int64 `json:"strandedMessages"`
	// Clients are the producers and consumers that are attached to what would be deleted.
	Clients int64 `json:"attachedClients"`
	// Unexamined topics may be affected, but there were too many to load. Only their bytes are counted.
	Unexamined int64 `json:"unexaminedTopics"`
}

// Topic is the effect on one topic or partition.
type Topic struct {
	Name            string         `json:"topic"`
	Deleted         bool           `json:"deleted"`
	DeletedMessages int64          `json:"deletedMessages"`
	DeletedBytes    int64          `json:"deletedBytes"`
	Stranded        int64          `json:"strandedMessages"`
	Clients         int64          `json:"attachedClients"`
	Subscriptions   []Subscription `json:"subscriptions"`
}

// Subscription is the effect on one. The subscription that a change names is listed even if there is none.
type Subscription struct {
	Name         string `json:"subscription"`
	Deleted      bool   `json:"deleted"`
	Dropped      int64  `json:"droppedMessages"`
	DeadLettered int64  `json:"deadLetteredMessages"`
	Repeated     int64  `json:"repeatedMessages"`
	// Place is its first unacknowledged entry now, as LEDGER:ENTRY. A reset to there undoes a move, for as long as
	// those entries are stored. That also delivers again the AckedBeyond messages that it has acknowledged out of order.
	Place       string `json:"place"`
	AckedBeyond int64  `json:"ackedBeyond"`
}

func (t Topic) unacknowledged() (messages int64) {
	for _, s := range t.Subscriptions {
		messages += s.Dropped + s.DeadLettered
	}
	return messages
}

// CountDeleted takes a topic or a partition, or if that is not empty a subscription of it. It may be repeated.
func (e *Effect) CountDeleted(topic, subscription string) {
	name, _ := names.ParseTopic(topic) // It is the broker's own spelling.
	if parent, _, isPartition := name.Partition(); isPartition {
		topic = parent.String()
	}
	if e.deleted == nil {
		e.deleted = map[[2]string]bool{}
	}
	switch key := [2]string{topic, subscription}; {
	case e.deleted[key]:
	case subscription == "":
		e.deleted[key], e.DeletedTopics = true, e.DeletedTopics+1
	default:
		e.deleted[key], e.DeletedSubscriptions = true, e.DeletedSubscriptions+1
	}
}

// Add counts a topic. Finish comes after the last.
func (e *Effect) Add(t Topic) {
	if !t.Deleted && t.DeletedBytes+t.Stranded == 0 && len(t.Subscriptions) == 0 {
		return
	} else if t.Deleted {
		e.CountDeleted(t.Name, "")
	}
	e.DeletedMessages, e.DeletedBytes, e.Clients = e.DeletedMessages+t.DeletedMessages, e.DeletedBytes+t.DeletedBytes, e.Clients+t.Clients
	e.Stranded += t.Stranded
	for _, s := range t.Subscriptions {
		if e.Dropped, e.DeadLettered, e.Repeated = e.Dropped+s.Dropped, e.DeadLettered+s.DeadLettered, e.Repeated+s.Repeated; s.Deleted {
			e.CountDeleted(t.Name, s.Name)
		}
	}
	e.Topics = append(e.Topics, t)
}

// Finish orders the topics and writes the summary.
func (e *Effect) Finish() {
	slices.SortFunc(e.Topics, func(a, b Topic) int {
		return cmp.Or(cmp.Compare(b.unacknowledged(), a.unacknowledged()), cmp.Compare(b.DeletedBytes, a.DeletedBytes), cmp.Compare(a.Name, b.Name))
	})
	e.Topics = append([]Topic{}, e.Topics[:min(len(e.Topics), MaxListed)]...)
	var deleted []string
	for _, kind := range []struct {
		count int64
		noun  string
	}{{e.DeletedNamespaces, "namespace"}, {e.DeletedTopics, "topic"}, {e.DeletedSubscriptions, "subscription"}} {
		if kind.count > 0 {
			deleted = append(deleted, units.Counted(kind.count, kind.noun))
		}
	}
	say := func(holds bool, format string, args ...any) {
		if holds {
			e.Summary = append(e.Summary, fmt.Sprintf(format, args...))
		}
	}
	say(len(deleted) > 0, "Deletes %s.", strings.Join(deleted, ", "))
	say(e.Dropped > 0, "Drops %s, never to be delivered.", units.Counted(e.Dropped, "unacknowledged message"))
	say(e.Stranded > 0, "Gives up on %s on the way to another cluster or topic.", units.Counted(e.Stranded, "message"))
	say(e.DeadLettered > 0, "Moves %s to dead-letter topics.", units.Counted(e.DeadLettered, "unacknowledged message"))
	say(e.Repeated > 0, "Delivers %s again.", units.Counted(e.Repeated, "acknowledged message"))
	say(e.DeletedBytes > 0, "Removes %s (%s) from storage, for good.", units.Counted(e.DeletedMessages, "message"), units.Roughly(float64(e.DeletedBytes)))
	say(e.Clients > 0, "Disconnects %s.", units.Counted(e.Clients, "client"))
	say(e.Unexamined > 0, "May also take messages of %s, which were too many to look into.", units.Counted(e.Unexamined, "more topic"))
	say(len(e.Summary) == 0, "Takes nothing that is stored now.")
}
