package topic

import (
	"slices"
	"time"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/outbox"
	"github.com/varve-io/varve/internal/entry"
)

// Place names a message. It has what the topic needs to know of its entry.
type Place struct {
	Number entry.Number
	// Member is entry.Whole for a batch that cannot be opened.
	Member    int
	DueMillis int64
	For       uint64
}

// MessageState is how far a subscription has got with a message.
type MessageState struct {
	Subscription string
	// State is one of the constants.
	State string
	// Consumer holds it, and Until is when it is no longer delayed.
	Consumer string
	Until    time.Time
	// Failures is how many of its deliveries have come back.
	Failures uint32
}

// The states of a message.
const (
	StateWaiting = "waiting"
	StateDelayed = "delayed"
	StateHeld    = "held"
	// StateMoving is on its way to another topic.
	StateMoving = "moving"
	// StateDone is acknowledged, or given up on, or was never meant for the subscription.
	StateDone = "done"
)

// StatesOf gives each message's state in each durable subscription, in order of name.
func (t *Topic) StatesOf(places []Place) ([][]MessageState, error) {
	return await(t, func(done func([][]MessageState, error)) {
		wanted, moving := map[entry.Number]bool{}, map[string][]outbox.Move{}
		for _, p := range places {
			wanted[p.Number] = true
		}
		for _, lane := range t.outbox.Lanes() {
			for _, move := range lane.Moves {
				if wanted[move.Number] {
					moving[lane.Subscription] = append(moving[lane.Subscription], move)
				}
			}
		}
		states := make([][]MessageState, len(places))
		for name, c := range t.cursors.All() {
			for i, p := range places {
				state := t.stateOf(name, c, p)
				if slices.ContainsFunc(moving[name], func(m outbox.Move) bool {
					return m.Number == p.Number && (p.Member == entry.Whole || m.Members.Has(p.Member))
				}) {
					state.State = StateMoving
				}
				states[i] = append(states[i], state)
			}
		}
		done(states, nil)
	})
}

func (t *Topic) stateOf(name string, c *cursor.Cursor, p Place) MessageState {
	open, member := c.Open(p.Number), max(p.Member, 0)
	if c.IsAcked(p.Number) || p.Member != entry.Whole && open.Unacked != nil && !entry.Members(open.Unacked).Has(member) || p.For != 0 && p.For != entry.Addressee(name) {
		return MessageState{Subscription: name, State: StateDone}
	}
	state := MessageState{Subscription: name, State: StateWaiting, Failures: open.Redeliveries + open.FailuresOf(member)}
	if s := t.subscriptions.named(name); s != nil {
		if holder := s.dispatch.Holder(p.Number); holder != nil {
			if state.State, state.Consumer = StateHeld, holder.Name; holder.IsResting(p.Number, member) {
				state.State = StateDelayed
			}
			return state
		}
	}
	if until := time.UnixMilli(min(max(p.DueMillis, open.NotBeforeMillis), 1<<47)); until.After(t.loop.Now()) {
		state.State, state.Until = StateDelayed, until
	}
	return state
}
