package admin

import (
	"strings"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/names"
)

func (rs routes) listRoutes() []route {
	return []route{
		{
			pattern: "GET " + domainPath, needs: service.Look, summary: "List plain topics and partitions",
			answer: func(c call) (any, error) { return rs.list(c, c.topic.Volatile) }, gives: []string{},
		},
		{pattern: "GET " + domainPath + "/partitioned", needs: service.Look, summary: "List partitioned topics", answer: rs.listPartitioned, gives: []string{}},
		{
			pattern: "GET " + namespacePath + "/topics", needs: service.Look, summary: "List topics: PERSISTENT, NON_PERSISTENT or ALL",
			answer: rs.listByMode, query: "mode", gives: []string{},
		},
	}
}

// list gives plain topics and partitions.
func (rs routes) list(c call, volatile ...bool) (any, error) {
	listed := []string{}
	for _, volatile := range volatile {
		topics, err := rs.service.ListTopics(c.Context(), c.who, c.target(), volatile)
		if err != nil {
			return nil, err
		}
		for _, topic := range topics {
			listed = append(listed, topic.String())
		}
	}
	return listed, nil
}

func (rs routes) listByMode(c call) (any, error) {
	switch mode := c.URL.Query().Get("mode"); strings.ToUpper(mode) {
	case "", "PERSISTENT":
		return rs.list(c, false)
	case "NON_PERSISTENT":
		return rs.list(c, true)
	case "ALL":
		return rs.list(c, false, true)
	default:
		return nil, refusal.New(refusal.Invalid, "the mode must be PERSISTENT, NON_PERSISTENT or ALL, not %s", names.Quote(mode))
	}
}

func (rs routes) listPartitioned(c call) (any, error) {
	stored, err := rs.service.ListStored(c.Context(), c.who, c.target(), c.topic.Volatile)
	listed := []string{}
	for _, topic := range stored {
		if topic.Partitions > 0 {
			listed = append(listed, topic.Name.String())
		}
	}
	return listed, err
}
