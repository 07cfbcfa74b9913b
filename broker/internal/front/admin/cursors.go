package admin

import (
	"net/http"
	"time"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/service"
)

// addCursors adds the routes that move a subscription.
func (rs routes) addCursors() {
	rs.handle("POST "+subscriptionPath+"/skip/{count}", rs.skip)
	rs.handle("POST "+subscriptionPath+"/skip_all", rs.skipAll)
	rs.handle("POST "+subscriptionPath+"/expireMessages", rs.expireThrough)
	rs.handle("POST "+subscriptionPath+"/expireMessages/{seconds}", rs.expireOlder)
	rs.handle("POST "+topicPath+"/all_subscription/expireMessages/{seconds}", rs.expireOlderOfAll)
	rs.handle("POST "+subscriptionPath+"/resetcursor", rs.resetToPosition)
	rs.handle("POST "+subscriptionPath+"/resetcursor/{timestamp}", rs.resetToTime)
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

func (rs routes) expireOlderOfAll(c call) (any, error) {
	before, err := c.firstToKeep()
	if err != nil {
		return nil, err
	}
	return rs.onSubscription(c, func(t *service.Topic) error {
		subscriptions, err := t.Subscriptions()
		for _, name := range subscriptions {
			// It may have been deleted since the listing.
			if err := t.Expire(name, before); err != nil && refusal.KindOf(err) != refusal.NoSubscription {
				return err
			}
		}
		return err
	})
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
