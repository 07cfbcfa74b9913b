package admin

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"

	"github.com/varve-io/varve/internal/entry"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/names"
)

func (rs routes) topicRoutes() []route {
	return []route{
		{
			pattern: "PUT " + topicPath, needs: service.Create, summary: "Create a plain topic, with the properties in the body",
			answer: rs.create, takes: map[string]string{},
		},
		{pattern: "DELETE " + topicPath, needs: service.Administer, summary: "Delete a plain topic", answer: rs.delete, query: "force"},
		{
			pattern: "GET " + topicPath + "/partitions", needs: service.Look, summary: "Count a topic's partitions",
			answer: rs.partitions, query: "checkAllowAutoCreation", gives: partitionedMetadata{},
		},
		{pattern: "PUT " + topicPath + "/partitions", needs: service.Create, summary: "Create a partitioned topic", answer: rs.createPartitioned, takes: 0},
		{
			pattern: "POST " + topicPath + "/partitions", needs: service.Create, summary: "Raise a topic's count of partitions",
			answer: rs.grow, takes: 0, audited: true,
		},
		{
			pattern: "DELETE " + topicPath + "/partitions", needs: service.Administer, summary: "Delete a partitioned topic",
			answer: rs.deletePartitioned, query: "force",
		},
		{
			pattern: "POST " + topicPath + "/createMissedPartitions", needs: service.Create, summary: "Check that a topic has partitions, none of which can be missing",
			answer: func(c call) (any, error) {
				_, err := rs.partitioned(c, http.StatusConflict)
				return nil, err
			},
		},
		{pattern: "PUT " + topicPath + "/unload", needs: service.Administer, summary: "Close a topic on its broker", answer: rs.unload},
		{
			pattern: "POST " + topicPath + "/terminate", needs: service.Administer, summary: "Refuse all further messages",
			answer: persistentOnly(rs.terminate), gives: messageID{},
		},
		{
			pattern: "POST " + topicPath + "/terminate/partitions", needs: service.Administer, summary: "Terminate every partition",
			answer: persistentOnly(rs.terminatePartitioned), gives: map[int]messageID{},
		},
	}
}

func persistentOnly(answer handler) handler {
	return func(c call) (any, error) {
		if c.topic.Volatile {
			return nil, refuse(http.StatusMethodNotAllowed, "%v stores nothing, and this is only for persistent topics", c.topic)
		}
		return answer(c)
	}
}

// partitioned returns a topic's count of partitions, and refuses a plain topic with the given status.
func (rs routes) partitioned(c call, ifPlain int) (uint32, error) {
	count, err := rs.partitionsOf(c)
	if err == nil && count == 0 {
		err = refuse(ifPlain, "%v is not a partitioned topic", c.topic)
	}
	return count, err
}

func (rs routes) create(c call) (any, error) {
	var properties map[string]string
	// Some clients send a count of no partitions.
	if string(c.body) != "0" {
		if err := c.decode(&properties, "empty, or "+stringsForm); err != nil {
			return nil, err
		}
	}
	return nil, rs.service.CreateTopic(c.Context(), c.who, c.topic, 0, properties)
}

func (c call) wantedPartitions() (count uint32, properties map[string]string, err error) {
	var wanted struct {
		Partitions uint32
		Properties map[string]string
	}
	if json.Unmarshal(c.body, &wanted.Partitions) != nil && json.Unmarshal(c.body, &wanted) != nil || wanted.Partitions == 0 {
		return 0, nil, c.badBody(fmt.Sprintf("a number of partitions from 1 to %d", service.MaxPartitions))
	}
	return wanted.Partitions, wanted.Properties, nil
}

func (rs routes) createPartitioned(c call) (any, error) {
	count, properties, err := c.wantedPartitions()
	if err != nil {
		return nil, err
	}
	return nil, rs.service.CreateTopic(c.Context(), c.who, c.topic, count, properties)
}

type partitionedMetadata struct {
	Partitions uint32 `json:"partitions"`
}

func (rs routes) partitions(c call) (any, error) {
	if c.flag("checkAllowAutoCreation") {
		shape, err := rs.service.Approach(c.Context(), c.who, c.topic)
		return partitionedMetadata{shape.Partitions}, err
	}
	count, err := rs.partitionsOf(c)
	return partitionedMetadata{count}, err
}

func (rs routes) grow(c call) (any, error) {
	count, _, err := c.wantedPartitions()
	if err != nil {
		return nil, err
	}
	before, err := rs.partitioned(c, http.StatusConflict)
	if err != nil {
		return nil, err
	}
	first := partitionOf(c.topic, 0)
	return rs.atOwner(c, first, func() (any, error) {
		seeded, err := rs.service.GrowPartitions(c.Context(), c.who, c.topic, count)
		if refusal.KindOf(err) == refusal.Invalid {
			err = refuse(http.StatusUnprocessableEntity, "%v", err)
		}
		if err != nil || count == before || c.topic.Volatile {
			return nil, err
		}
		// Whoever created a subscription meanwhile may not have known of the new partitions.
		now, err := loaded(rs, c, (*service.Topic).Subscriptions)(first)
		queues, queuesErr := loaded(rs, c, (*service.Topic).Queues)(first)
		for name, replicated := range now {
			if _, has := seeded[name]; err == nil && !has {
				err = cmp.Or(queuesErr, rs.spread(c, name, service.Declaration{Properties: queues[name].Properties, Role: c.who.Role}, replicated, before, count))
			}
		}
		return nil, err
	})
}

// spread creates a subscription at the start of some partitions.
func (rs routes) spread(c call, subscription string, given service.Declaration, replicated bool, first, end uint32) error {
	c = c.as(http.MethodPut, subscriptionAction(subscription))
	c.body, _ = json.Marshal(map[string]any{"ledgerId": -1, "entryId": -1, "properties": given.Properties}) // It cannot fail.
	c.URL = new(*c.URL)
	query := c.URL.Query()
	query.Set("replicated", strconv.FormatBool(replicated))
	c.URL.RawQuery = query.Encode()
	_, err := fanOut[any]{
		first: first, excused: http.StatusConflict,
		here: loaded(rs, c, func(t *service.Topic) (any, error) {
			err := t.CreateSubscription(subscription, service.Start{ID: new(entry.Earliest)}, given, replicated)
			if refusal.KindOf(err) == refusal.Exists && replicated {
				err = t.SetReplicated(subscription, true)
			}
			return nil, err
		}),
	}.gather(rs, c, end)
	if statusOf(err) == http.StatusConflict {
		return nil
	}
	return err
}

func (c call) deleteTopic(t *service.Topic) (any, error) { return nil, t.Delete(c.flag("force")) }

func (rs routes) delete(c call) (any, error) {
	return rs.onPlain(c, http.StatusConflict, c.deleteTopic)
}

// deletePartitioned removes the topic's own record last, so that it can be repeated.
func (rs routes) deletePartitioned(c call) (any, error) {
	count, err := rs.partitioned(c, http.StatusConflict)
	if err == nil && !c.flag("force") {
		err = rs.checkUnused(c, count)
	}
	if err == nil {
		_, err = fanOut[any]{here: loaded(rs, c, c.deleteTopic)}.gather(rs, c.as(http.MethodDelete, ""), count)
	}
	if err != nil {
		return nil, err
	}
	return nil, rs.service.ForgetPartitioned(c.Context(), c.who, c.topic, count)
}

// checkUnused keeps a deletion that one partition would refuse from taking the others.
func (rs routes) checkUnused(c call, count uint32) error {
	partitions, err := rs.statsOfPartitions(c, count)
	producers, consumers := 0, 0
	for index, stats := range partitions {
		producers += len(stats.Publishers)
		for name, subscription := range stats.Subscriptions {
			if consumers += len(subscription.Consumers); subscription.MsgMoving > 0 {
				return refusal.New(refusal.InUse, "subscription %q of %v has messages that have yet to reach another topic", name, partitionOf(c.topic, index))
			}
		}
		for cluster, link := range stats.Replication {
			if link.Backlog > 0 {
				return refusal.New(refusal.InUse, "%v has entries that have yet to reach cluster %s", partitionOf(c.topic, index), cluster)
			}
		}
	}
	if producers+consumers > 0 {
		return refusal.New(refusal.InUse, "the partitions of %v have %d producers and %d consumers attached", c.topic, producers, consumers)
	}
	return err
}

func (rs routes) unloader(c call) func(names.Topic) (any, error) {
	return func(topic names.Topic) (any, error) { return nil, rs.service.Unload(c.Context(), c.who, topic) }
}

func (rs routes) unload(c call) (any, error) {
	return fanOut[any]{here: rs.unloader(c)}.answer(rs, c, noContent)
}

func (rs routes) terminate(c call) (any, error) {
	return rs.onPlain(c, http.StatusMethodNotAllowed, func(t *service.Topic) (any, error) {
		last, err := t.Terminate()
		return newMessageID(c.topic, last), err
	})
}

func (rs routes) terminatePartitioned(c call) (any, error) {
	count, err := rs.partitioned(c, http.StatusMethodNotAllowed)
	if err != nil {
		return nil, err
	}
	ids, err := fanOut[messageID]{here: func(partition names.Topic) (messageID, error) {
		last, err := loaded(rs, c, (*service.Topic).Terminate)(partition)
		return newMessageID(partition, last), err
	}}.gather(rs, c.as(http.MethodPost, "terminate"), count)
	byPartition := map[int]messageID{}
	for index, id := range ids {
		byPartition[index] = id
	}
	return byPartition, err
}
