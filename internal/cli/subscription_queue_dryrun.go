package cli

import (
	"cmp"
	"fmt"

	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/preview"
	"github.com/varve-io/varve/internal/queuerule"
	"github.com/varve-io/varve/internal/units"
)

// foreseeSettings says what a subscription's new settings would do to its backlog. Either may be nil.
func (a admin) foreseeSettings(s subscription, now, after *queue.Settings) (answer, error) {
	old, next := cmp.Or(now, &queue.Settings{}), cmp.Or(after, &queue.Settings{})
	if err := next.Check(); err != nil {
		return answer{}, fmt.Errorf("it would be refused: %w", err)
	}
	effect, err := a.previewTTL(s, next)
	if err != nil {
		return answer{}, err
	}
	var more []string
	if queuerule.IsLimited(next) && next.Overflow != queue.RefusePublishers {
		if more, err = a.foreseeOverflow(s, next, effect.Dropped+effect.DeadLettered); err != nil {
			return answer{}, err
		} else if len(more) > 0 && effect.Totals == (preview.Totals{}) {
			effect.Summary = nil // It says that nothing is taken.
		}
	}
	if next.Forward != "" && next.Forward != old.Forward {
		more = append(more, "Sends its backlog to "+printable(next.Forward)+", in place of its consumers.")
	}
	if givesUp := next.TTL > 0 || next.MaxDeliveries > 0; next.DeadLetter == "" && (givesUp || old.DeadLetter != "") {
		more = append(more, "Drops whatever it gives up on later, since it has no dead-letter topic.")
	}
	more = append(more, leftInactive(effect)...)
	settings := describeSettings(s, after)
	return forecastOf(fmt.Sprint("changing ", s), effect, more...).followedBy("\nAfterwards:\n").and(settings), nil
}

func (a admin) previewTTL(s subscription, settings *queue.Settings) (effect preview.Effect, err error) {
	var expiry preview.Effect
	if settings.TTL > 0 {
		var m move
		if m, err = a.expiry(s.topic, settings.TTL); err == nil {
			expiry, err = a.previewMove(s, m)
		}
	}
	// The server has previewed an expiry by hand, which makes no dead letters.
	if effect.Totals, effect.Topics = expiry.Totals, expiry.Topics; settings.DeadLetter != "" {
		effect.Dropped, effect.DeadLettered = 0, expiry.Dropped
		for _, t := range effect.Topics {
			for i := range t.Subscriptions {
				t.Subscriptions[i].Dropped, t.Subscriptions[i].DeadLettered = 0, t.Subscriptions[i].Dropped
			}
		}
	}
	effect.Finish()
	return effect, err
}

// foreseeOverflow estimates, since statistics count stored bytes where the limit counts payloads.
func (a admin) foreseeOverflow(s subscription, settings *queue.Settings, expired int64) (summary []string, err error) {
	var stats struct {
		topicStats
		Partitions map[string]topicStats
	}
	if err = a.stats(s.topic, true, &stats); len(stats.Partitions) == 0 {
		stats.Partitions = map[string]topicStats{"": stats.topicStats}
	}
	over := -expired // Those are the oldest too.
	for _, partition := range stats.Partitions {
		sub := partition.Subscriptions[s.name]
		waiting := max(sub.MsgBacklogInMessages-sub.UnackedMessages, 0)
		kept := min(waiting, cmp.Or(settings.MaxMessages, waiting))
		if settings.MaxBytes > 0 && sub.BacklogSize > settings.MaxBytes {
			kept = min(kept, int64(float64(sub.MsgBacklogInMessages)*float64(settings.MaxBytes)/float64(sub.BacklogSize)))
		}
		over += waiting - kept
	}
	verb := "Drops"
	if settings.DeadLetter != "" && settings.Overflow != queue.DropOldest {
		verb = "Dead-letters"
	}
	if over > 0 {
		summary = append(summary, fmt.Sprintf("%s about %s, the oldest, to come within its limit.", verb, units.Counted(over, "waiting message")))
	}
	return summary, err
}
