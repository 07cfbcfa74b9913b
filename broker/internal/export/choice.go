package export

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// What is named gives way only to something of advantage times its weight. Its weight is taken to be the most that
// it has had, halved for each halfLife since, so a lull does not cost it its place.
const (
	advantage = 2
	halfLife  = 10 * time.Minute
)

// candidate is something that could have series of its own. A topic must weigh no less than any of its subscriptions.
type candidate struct {
	subject
	weight float64
	cost   int
	held   bool
}

// choice decides what is named. It does no I/O.
type choice struct {
	room   int
	chosen map[subject]candidate
	at     time.Time
}

func (c *choice) has(s subject) bool {
	_, found := c.chosen[s]
	return found
}

// update takes each topic before its subscriptions.
func (c *choice) update(candidates []candidate, now time.Time) {
	fading, total := math.Exp2(-now.Sub(c.at).Seconds()/halfLife.Seconds()), 0
	order := make([]*candidate, len(candidates))
	for i := range candidates {
		next := &candidates[i]
		if before, held := c.chosen[next.subject]; held {
			next.weight, next.held = max(next.weight, before.weight*fading), true
		}
		order[i], total = next, total+next.cost
	}
	if total > c.room {
		slices.SortStableFunc(order, func(a, b *candidate) int { return cmp.Compare(b.rank(), a.rank()) })
	}
	c.chosen, c.at = make(map[subject]candidate, len(c.chosen)), now
	room := c.room
	for _, next := range order {
		if next.cost <= room && (next.kind != ofSubscription || c.has(subject{kind: ofTopic, topic: next.topic})) {
			c.chosen[next.subject], room = *next, room-next.cost
		}
	}
}

// rank also settles a tie between things that weigh nothing.
func (c *candidate) rank() float64 {
	if c.held {
		return max(advantage*c.weight, math.SmallestNonzeroFloat64)
	}
	return c.weight
}
