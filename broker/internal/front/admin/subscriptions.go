package admin

import (
	"maps"
	"net/http"
	"slices"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/service"
)

const subscriptionPath = topicPath + "/subscription/{subscription}"

func (rs routes) subscriptionRoutes() []route {
	return []route{
		{
			pattern: "GET " + topicPath + "/subscriptions", needs: service.Look, summary: "List a topic's durable subscriptions",
			answer: rs.listSubscriptions, gives: []string{},
		},
		{
			pattern: "PUT " + subscriptionPath, needs: service.Consume, summary: "Create a subscription, at the id in the body or the end",
			answer: rs.createSubscription, query: "replicated", takes: messageID{},
		},
		{pattern: "DELETE " + subscriptionPath, needs: service.Consume, summary: "Delete a subscription", answer: rs.deleteSubscription, query: "force"},
		{
			pattern: "GET " + subscriptionPath + "/properties", needs: service.Consume, summary: "Get a subscription's properties",
			answer: rs.subscriptionProperties, gives: map[string]string{},
		},
		{
			pattern: "PUT " + subscriptionPath + "/properties", needs: service.Consume, summary: "Replace a subscription's properties",
			answer: rs.setSubscriptionProperties, takes: map[string]string{},
		},
	}
}

// onSubscription changes a subscription on a plain topic, or on each partition that has it.
func (rs routes) onSubscription(c call, change func(*service.Topic) error) (any, error) {
	return fanOut[any]{
		here:    loaded(rs, c, func(t *service.Topic) (any, error) { return nil, change(t) }),
		excused: http.StatusNotFound,
	}.answer(rs, c, noContent)
}

func (rs routes) listSubscriptions(c call) (any, error) {
	list := func(t *service.Topic) ([]string, error) {
		subscriptions, err := t.Subscriptions()
		return append([]string{}, slices.Sorted(maps.Keys(subscriptions))...), err
	}
	return fanOut[[]string]{here: loaded(rs, c, list)}.answer(rs, c, func(lists [][]string) any {
		all := slices.Concat(lists...)
		slices.Sort(all)
		return append([]string{}, slices.Compact(all)...)
	})
}

func (rs routes) createSubscription(c call) (any, error) {
	var wanted struct {
		position
		Properties map[string]string
	}
	if err := c.decode(&wanted, "empty, or "+positionForm); err != nil {
		return nil, err
	}
	if (wanted.LedgerID == nil) != (wanted.EntryID == nil) {
		return nil, c.badBody("empty, or " + positionForm)
	}
	if err := service.CheckProperties(wanted.Properties); err != nil {
		return nil, err
	}
	if err := rs.service.CheckSettings(c.Context(), c.who, wanted.Properties); err != nil {
		return nil, err
	}
	// As a consumer's subscribing does, it creates a topic that is missing.
	shape, err := rs.service.Use(c.Context(), c.who, c.topic)
	before := shape.Partitions
	if err != nil {
		return nil, err
	}
	reply, err := fanOut[any]{
		here: loaded(rs, c, func(t *service.Topic) (any, error) {
			return nil, t.CreateSubscription(c.subscription, wanted.start(wanted.excludes()), service.Declaration{Properties: wanted.Properties, Role: c.who.Role}, c.flag("replicated"))
		}),
		excused: http.StatusConflict,
	}.answer(rs, c, noContent)
	if err != nil || before == 0 {
		return reply, err
	}
	// Whoever added partitions meanwhile may not have known of the subscription.
	now, err := rs.partitionsOf(c)
	if err == nil && now > before {
		err = rs.spread(c, c.subscription, service.Declaration{Properties: wanted.Properties, Role: c.who.Role}, c.flag("replicated"), before, now)
	}
	return nil, err
}

func (rs routes) deleteSubscription(c call) (any, error) {
	if err := rs.checkNoConsumers(c); err != nil {
		return nil, err
	}
	return rs.onSubscription(c, func(t *service.Topic) error { return t.DeleteSubscription(c.subscription, c.flag("force")) })
}

// checkNoConsumers keeps a deletion that one partition would refuse from taking the others' backlog.
func (rs routes) checkNoConsumers(c call) error {
	count, err := rs.partitionsOf(c)
	if err != nil || count == 0 || c.flag("force") {
		return err
	}
	partitions, err := rs.statsOfPartitions(c, count)
	for index, stats := range partitions {
		if consumers := len(stats.Subscriptions[c.subscription].Consumers); consumers > 0 {
			return refusal.New(refusal.InUse, "subscription %q has %d consumers attached to partition %d", c.subscription, consumers, index)
		}
	}
	return err
}

func (rs routes) subscriptionProperties(c call) (any, error) {
	return fanOut[map[string]string]{
		here: loaded(rs, c, func(t *service.Topic) (map[string]string, error) {
			properties, err := t.Properties(c.subscription)
			return orEmpty(properties), err
		}),
		excused: http.StatusNotFound,
	}.answer(rs, c, mergeMaps)
}

func (rs routes) setSubscriptionProperties(c call) (any, error) {
	var properties map[string]string
	if err := c.decode(&properties, stringsForm); err != nil {
		return nil, err
	}
	if err := service.CheckProperties(properties); err != nil {
		return nil, err
	}
	if err := rs.service.CheckSettings(c.Context(), c.who, properties); err != nil {
		return nil, err
	}
	return rs.onSubscription(c, func(t *service.Topic) error {
		return t.SetProperties(c.subscription, service.Declaration{Properties: properties, Role: c.who.Role})
	})
}
