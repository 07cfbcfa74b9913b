package topic

import (
	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/dispatch"
)

// stallOf adds what only the topic knows to what dispatch has found, which is zero for a subscription that is not in use.
// Statistics take its words and metrics its reason, so the two agree.
func (t *Topic) stallOf(name string, c *cursor.Cursor, found dispatch.Stall) dispatch.Stall {
	if failure := t.moveStats(name).Stall; failure.Reason != "" {
		return failure
	}
	s, wanted := t.subscriptions.named(name), c.Mark()
	if s != nil {
		wanted = s.dispatch.Wanted()
	}
	switch settings, visible := t.settingsOf(name), t.visibleEnd(); {
	case c.Backlog(t.log.End()) == 0:
		return dispatch.Stall{}
	case visible < t.log.End() && wanted >= visible:
		return dispatch.OpenTransaction.Because("the rest of its backlog waits for transaction %v, which is open; see `varve transaction list`", t.uncommitted.Oldest())
	case settings != nil && settings.Forward != "":
		return dispatch.Stall{Reason: dispatch.CatchingUp, Words: found.Words} // It needs no consumer.
	case s == nil:
		return dispatch.Unattended()
	case found.Reason == "":
		return dispatch.Stall{Reason: dispatch.CatchingUp}
	}
	return found
}
