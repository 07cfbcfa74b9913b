package admin

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/names"
)

func (rs routes) addTopics() {
	rs.handle("PUT "+topicPath, rs.create)
	rs.handle("DELETE "+topicPath, rs.delete)
	rs.handle("GET "+topicPath+"/partitions", rs.partitions)
	rs.handle("PUT "+topicPath+"/partitions", rs.createPartitioned)
	rs.handle("POST "+topicPath+"/partitions", rs.grow)
	rs.handle("DELETE "+topicPath+"/partitions", rs.deletePartitioned)
	rs.handle("PUT "+topicPath+"/unload", rs.unload)
	rs.handle("POST "+topicPath+"/terminate", persistentOnly(rs.terminate))
	rs.handle("POST "+topicPath+"/terminate/partitions", persistentOnly(rs.terminatePartitioned))
}

var errProperties = refusal.New(refusal.Unsupported, "this server does not support topic properties")

func persistentOnly(answer route) route {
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
	// Clients send nothing, 0, or the topic's properties.
	var body any
	if err := c.decode(&body, "empty, or JSON"); err != nil {
		return nil, err
	}
	if properties, _ := body.(map[string]any); len(properties) > 0 {
		return nil, errProperties
	}
	return nil, rs.service.CreateTopic(c.Context(), c.who, c.topic, 0)
}

func (c call) wantedPartitions() (uint32, error) {
	var wanted struct {
		Partitions uint32
		Properties map[string]string
	}
	if json.Unmarshal(c.body, &wanted.Partitions) != nil && json.Unmarshal(c.body, &wanted) != nil || wanted.Partitions == 0 {
		return 0, c.badBody(fmt.Sprintf("a number of partitions from 1 to %d", service.MaxPartitions))
	}
	if len(wanted.Properties) > 0 {
		return 0, errProperties
	}
	return wanted.Partitions, nil
}

func (rs routes) createPartitioned(c call) (any, error) {
	count, err := c.wantedPartitions()
	if err != nil {
		return nil, err
	}
	return nil, rs.service.CreateTopic(c.Context(), c.who, c.topic, count)
}

type partitionedMetadata struct {
	Partitions uint32 `json:"partitions"`
}

func (rs routes) partitions(c call) (any, error) {
	if c.flag("checkAllowAutoCreation") {
		shape, err := rs.service.Describe(c.Context(), c.who, c.topic)
		return partitionedMetadata{shape.Partitions}, err
	}
	count, err := rs.partitionsOf(c)
	return partitionedMetadata{count}, err
}

func (rs routes) grow(c call) (any, error) {
	count, err := c.wantedPartitions()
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
		for _, name := range now {
			if err == nil && !slices.Contains(seeded, name) {
				err = rs.spread(c, name, before, count)
			}
		}
		return nil, err
	})
}

// spread creates a subscription at the start of some partitions.
func (rs routes) spread(c call, subscription string, first, end uint32) error {
	c = c.as(http.MethodPut, "subscription/"+url.PathEscape(url.QueryEscape(subscription)))
	c.body = []byte(`{"ledgerId":-1,"entryId":-1}`)
	_, err := fanOut[any]{
		first: first, excused: http.StatusConflict,
		here: loaded(rs, c, func(t *service.Topic) (any, error) { return nil, t.EnsureSubscription(subscription) }),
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
	for _, stats := range partitions {
		producers += len(stats.Publishers)
		for _, subscription := range stats.Subscriptions {
			consumers += len(subscription.Consumers)
		}
	}
	if producers+consumers > 0 {
		return refusal.New(refusal.InUse, "the partitions of %v have %d producers and %d consumers attached", c.topic, producers, consumers)
	}
	return err
}

func (rs routes) unload(c call) (any, error) {
	return fanOut[any]{here: func(topic names.Topic) (any, error) {
		return nil, rs.service.Unload(c.Context(), c.who, topic)
	}}.answer(rs, c, noContent)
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
