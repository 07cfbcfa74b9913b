package admin

import (
	"net/http"
	"slices"
	"strings"

	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/names"
)

// bundleRoutes also has the calls on all of a namespace's topics, since each can be narrowed to a bundle.
func (rs routes) bundleRoutes() []route {
	table := []route{
		{pattern: "GET " + namespacePath + "/bundles", needs: service.Look, summary: "Get a namespace's bundles", answer: rs.bundles, gives: bundlesData{}},
		{pattern: "PUT " + namespacePath + "/{bundle}/split", needs: service.Operate, summary: "Halve a bundle", answer: rs.splitBundle},
		{pattern: "GET " + lookupPath + "/bundle", needs: service.Look, summary: "Get a topic's bundle", answer: rs.bundleOfTopic, gives: plainText("")},
	}
	for _, in := range [][2]string{{namespacePath, " of a namespace"}, {namespacePath + "/{bundle}", " of a bundle"}} {
		path, of := in[0], in[1]
		table = append(table, []route{
			{pattern: "PUT " + path + "/unload", needs: service.Administer, summary: "Unload the topics" + of, answer: rs.unloadAll},
			{pattern: "POST " + path + "/clearBacklog", needs: service.Administer, summary: "Clear every backlog" + of, answer: rs.clearBacklogs},
			{
				pattern: "POST " + path + "/clearBacklog/{subscription}", needs: service.Consume,
				summary: "Clear a subscription's backlog on every topic" + of, answer: rs.clearBacklog,
			},
			{
				pattern: "POST " + path + "/unsubscribe/{subscription}", needs: service.Consume,
				summary: "Delete a subscription from every topic" + of, answer: rs.unsubscribeAll,
			},
		}...)
	}
	return table
}

type bundlesData struct {
	Boundaries []string `json:"boundaries"`
	Count      int      `json:"numBundles"`
}

func (rs routes) bundles(c call) (any, error) {
	all, err := rs.service.Bundles(c.Context(), c.who, c.target())
	data := bundlesData{[]string{"0x00000000"}, len(all)}
	for _, bundle := range all {
		_, end, _ := strings.Cut(bundle.Span(), "_")
		data.Boundaries = append(data.Boundaries, end)
	}
	return data, err
}

func (rs routes) bundleOfTopic(c call) (any, error) {
	all, err := rs.service.Bundles(c.Context(), c.who, c.target())
	if err != nil {
		return nil, err
	}
	return plainText(all[slices.IndexFunc(all, func(b service.Bundle) bool { return b.Contains(c.topic) })].Span()), nil
}

func (rs routes) splitBundle(c call) (any, error) {
	bundle, err := rs.service.Bundle(c.Context(), c.who, c.target(), c.PathValue("bundle"))
	if err != nil {
		return nil, err
	}
	owner, err := rs.service.SplitBundle(c.Context(), c.who, bundle)
	if err != nil || owner.Self {
		return nil, err
	}
	return rs.referTo(c, owner.HTTP), nil
}

// onAll calls on each topic and partition that has been used, in the call's namespace or bundle.
func (rs routes) onAll(c call, here func(names.Topic) (any, error)) (any, error) {
	holds := func(names.Topic) bool { return true }
	if span := c.PathValue("bundle"); span != "" {
		bundle, err := rs.service.Bundle(c.Context(), c.who, c.target(), span)
		if err != nil {
			return nil, err
		}
		holds = bundle.Contains
	}
	var topics []names.Topic
	for _, volatile := range []bool{false, true} {
		listed, err := rs.service.ListStored(c.Context(), c.who, c.target(), volatile)
		if err != nil {
			return nil, err
		}
		for _, topic := range listed {
			if topic.Partitions == 0 && holds(topic.Name) {
				topics = append(topics, topic.Name)
			}
		}
	}
	return nil, rs.onEach(c, topics, here)
}

func (rs routes) unloadAll(c call) (any, error) {
	return rs.onAll(c.as(http.MethodPut, "unload"), rs.unloader(c))
}

func (rs routes) clearBacklogs(c call) (any, error) {
	return rs.onAll(c.as(http.MethodPost, "all_subscription/skip_all"), loaded(rs, c, clearAll))
}

func (rs routes) clearBacklog(c call) (any, error) {
	return rs.onAll(c.as(http.MethodPost, subscriptionAction(c.subscription)+"/skip_all"),
		loaded(rs, c, func(t *service.Topic) (any, error) { return nil, t.Skip(c.subscription, -1) }))
}

func (rs routes) unsubscribeAll(c call) (any, error) {
	return rs.onAll(c.as(http.MethodDelete, subscriptionAction(c.subscription)),
		loaded(rs, c, func(t *service.Topic) (any, error) { return nil, t.DeleteSubscription(c.subscription, c.flag("force")) }))
}
