package topic

import (
	"cmp"
	"maps"
	"net"
	"slices"

	"github.com/varve-io/varve/broker/internal/access"
	"github.com/varve-io/varve/broker/internal/rate"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/policy"
)

const (
	// maxSubscriptions bounds a topic's durable subscriptions, and so its state.
	maxSubscriptions = 10_000
	// maxSubscribers bounds the consumers whose rate of subscribing is followed. Past it, all start afresh.
	maxSubscribers = 10_000
)

func reaches(count int, limit int64) bool { return limit > 0 && int64(count) >= limit }

func limitOf(r policy.Rate) rate.Limit { return rate.Of(r.Messages, r.Bytes, r.Period()) }

// permits is asked again on the loop, so that no revocation falls between the service's check and the attachment.
func (t *Topic) permits(about About, action access.Action, subscription string) bool {
	return t.config.Allows(about.Role, access.Request{Action: action, Target: policy.Target(t.name), Subscription: subscription})
}

func (t *Topic) errRevoked() error {
	return refusal.New(refusal.Forbidden, "the permission to use %v has been revoked", t.name)
}

func (t *Topic) evictRevoked() {
	for p := range t.everyProducer() {
		if !t.permits(p.request.About, p.request.Needs(), "") {
			p.evict(t.errRevoked())
		}
	}
	t.admitWaiting()
	for s := range t.subscriptions.all {
		for _, c := range slices.Clone(s.consumers) {
			if !t.permits(c.about, access.Consume, s.name) {
				s.leave(c)
				c.client.Evicted("")
			}
		}
	}
}

// checkProducerLimits names a holder, as the place that is wanted is often a dead connection's.
func (t *Topic) checkProducerLimits(request OpenProducer) error {
	switch t.checkRoom(); {
	case !t.permits(request.About, access.Produce, ""):
		return t.errRevoked()
	case t.overQuota != nil:
		return t.overQuota
	case request.Access != SeizedAccess && t.producers[request.Name] == nil && reaches(len(t.producers), t.policies.MaxProducers):
		oldest := slices.MinFunc(slices.Collect(maps.Values(t.producers)), func(a, b *Producer) int { return a.request.About.Since.Compare(b.request.About.Since) })
		return &BusyError{refusal.New(refusal.ProducerBusy, "%v has %d producers, which is its max-producers", t.name, len(t.producers)), oldest.request.Client}
	}
	return nil
}

func (t *Topic) checkConsumerLimits(request Subscribe) error {
	p, types := &t.policies, t.policies.SubscriptionTypes
	switch {
	case !t.permits(request.About, access.Consume, request.Subscription):
		return t.errRevoked()
	case types != "" && !slices.Contains(types.Words(), request.Type.String()):
		return refusal.New(refusal.Invalid, "the subscription-types of %v are %s, not %v", t.name, types, request.Type)
	case request.Durable && !p.AutoSubscriptions && t.cursors.Get(request.Subscription) == nil:
		return t.errNoAutoSubscription(request.Subscription)
	}
	if s := t.subscriptions.named(request.Subscription); s != nil && reaches(len(s.consumers), p.MaxConsumersOfSubscription) {
		return &BusyError{
			refusal.New(refusal.ConsumerBusy, "subscription %q has %d consumers, which is its max-consumers-per-subscription", s.name, len(s.consumers)),
			s.consumers[0].client,
		}
	}
	if p.MaxConsumers > 0 {
		var all []*Consumer
		for s := range t.subscriptions.all {
			all = append(all, s.consumers...)
		}
		if reaches(len(all), p.MaxConsumers) {
			oldest := slices.MinFunc(all, func(a, b *Consumer) int { return a.about.Since.Compare(b.about.Since) })
			return &BusyError{refusal.New(refusal.ConsumerBusy, "%v has %d consumers, which is its max-consumers", t.name, len(all)), oldest.client}
		}
	}
	return t.checkSubscribeRate(request)
}

func (t *Topic) errNoAutoSubscription(name string) error {
	return refusal.New(refusal.NoSubscription, "%v has no subscription %q, and auto-create-subscriptions is off", t.name, name)
}

func (t *Topic) checkSubscribeRate(request Subscribe) error {
	limit := t.policies.SubscribeRate
	if !limit.Limits() {
		t.subscribers = nil
		return nil
	}
	if t.subscribers == nil || len(t.subscribers) >= maxSubscribers {
		t.subscribers = map[[2]string]rate.Limiter{}
	}
	host, _, _ := net.SplitHostPort(request.About.Address)
	key := [2]string{host, request.Name}
	limiter := t.subscribers[key]
	if limiter.Wait(limitOf(limit), t.loop.Now()) > 0 {
		t.config.Metrics.throttled.WithLabelValues(throttledSubscribe).Inc()
		return refusal.New(refusal.TooOften, "consumer %q has attached %d times in %v, which is the subscribe-rate of %v", request.Name, limit.Messages, limit.Period(), t.name)
	}
	limiter.Take(1, 0)
	t.subscribers[key] = limiter
	return nil
}

func (t *Topic) checkSubscriptionCount() error {
	if limit := min(cmp.Or(t.policies.MaxSubscriptions, maxSubscriptions), maxSubscriptions); reaches(t.cursors.Len(), limit) {
		return refusal.New(refusal.Full, "%v has %d subscriptions, which is the limit; see max-subscriptions", t.name, t.cursors.Len())
	}
	return nil
}
