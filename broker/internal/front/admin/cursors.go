package admin

import (
	"net/http"
	"time"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/service"
)

// cursorRoutes move a subscription.
func (rs routes) cursorRoutes() []route {
	return []route{
		{pattern: "POST " + subscriptionPath + "/skip/{count}", needs: service.Consume, summary: "Acknowledge the next entries", answer: rs.skip},
		{pattern: "POST " + subscriptionPath + "/skip_all", needs: service.Consume, summary: "Clear a backlog", answer: rs.skipAll},
		{
			pattern: "POST " + topicPath + "/all_subscription/skip_all", needs: service.Administer, summary: "Clear all of a topic's backlogs",
			answer: rs.skipAllOfAll,
		},
		{
			pattern: "POST " + subscriptionPath + "/expireMessages", needs: service.Consume, summary: "Acknowledge through an id",
			answer: rs.expireThrough, takes: messageID{}, audited: true,
		},
		{pattern: "POST " + subscriptionPath + "/expireMessages/{seconds}", needs: service.Consume, summary: "Acknowledge what is older", answer: rs.expireOlder},
		{pattern: "POST " + subscriptionPath + "/expireBefore/{timestamp}", needs: service.Consume, summary: "Acknowledge what was stored before a time", answer: rs.expireBefore},
		{
			pattern: "POST " + topicPath + "/all_subscription/expireMessages/{seconds}", needs: service.Administer, summary: "Acknowledge what is older, for every subscription",
			answer: rs.expireOlderOfAll,
		},
		{
			pattern: "POST " + subscriptionPath + "/resetcursor", needs: service.Consume, summary: "Move a subscription to an id",
			answer: rs.resetToPosition, takes: messageID{}, audited: true,
		},
		{pattern: "POST " + subscriptionPath + "/resetcursor/{timestamp}", needs: service.Consume, summary: "Move a subscription to a time", answer: rs.resetToTime},
	}
}

func (rs routes) skip(c call) (any, error) {
	count, err := c.number("count", 0)
	if err != nil {
		return nil, err
	}
	return rs.onPlain(c, http.StatusMethodNotAllowed, func(t *service.Topic) (any, error) { return nil, t.Skip(c.subscription, count) })
}

func (rs routes) skipAll(c call) (any, error) {
	return rs.onSubscription(c, func(t *service.Topic) error { return t.Skip(c.subscription, -1) })
}

func (rs routes) expireThrough(c call) (any, error) {
	last, err := c.position()
	if err != nil {
		return nil, err
	}
	return rs.onPlain(c, http.StatusMethodNotAllowed, func(t *service.Topic) (any, error) {
		return nil, t.Expire(c.subscription, last.start(!last.excludes()))
	})
}

// firstToKeep is the first entry that is younger than the call's seconds.
func (c call) firstToKeep() (service.Start, error) {
	seconds, err := c.number("seconds", 0)
	now := time.Now()
	return service.Start{Time: time.UnixMilli(now.UnixMilli() + 1 - min(seconds, now.Unix())*1000)}, err
}

func (rs routes) expireOlder(c call) (any, error) {
	before, err := c.firstToKeep()
	if err != nil {
		return nil, err
	}
	return rs.onSubscription(c, func(t *service.Topic) error { return t.Expire(c.subscription, before) })
}

// expireBefore is not Pulsar's. It takes just what a preview of the same time has counted.
func (rs routes) expireBefore(c call) (any, error) {
	millis, err := c.number("timestamp", 0)
	if err != nil {
		return nil, err
	}
	return rs.onSubscription(c, func(t *service.Topic) error {
		return t.Expire(c.subscription, service.Start{Time: time.UnixMilli(millis)})
	})
}

func (rs routes) expireOlderOfAll(c call) (any, error) {
	before, err := c.firstToKeep()
	if err != nil {
		return nil, err
	}
	return rs.onSubscription(c, func(t *service.Topic) error {
		return eachSubscription(t, func(name string) error { return t.Expire(name, before) })
	})
}

func (rs routes) skipAllOfAll(c call) (any, error) {
	return fanOut[any]{here: loaded(rs, c, clearAll)}.answer(rs, c, noContent)
}

func clearAll(t *service.Topic) (any, error) {
	return nil, eachSubscription(t, func(name string) error { return t.Skip(name, -1) })
}

func eachSubscription(t *service.Topic, change func(name string) error) error {
	subscriptions, err := t.Subscriptions()
	for name := range subscriptions {
		// It may have been deleted since the listing.
		if err := change(name); err != nil && refusal.KindOf(err) != refusal.NoSubscription {
			return err
		}
	}
	return err
}

func (rs routes) resetToPosition(c call) (any, error) {
	to, err := c.position()
	if err != nil {
		return nil, err
	}
	return rs.onPlain(c, http.StatusMethodNotAllowed, func(t *service.Topic) (any, error) {
		return nil, t.Reset(c.subscription, to.start(to.excludes()))
	})
}

func (rs routes) resetToTime(c call) (any, error) {
	millis, err := c.number("timestamp", 0)
	if err != nil {
		return nil, err
	}
	return rs.onSubscription(c, func(t *service.Topic) error {
		return t.Reset(c.subscription, service.Start{Time: time.UnixMilli(millis)})
	})
}
