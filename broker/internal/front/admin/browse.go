package admin

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/policy"
)

const (
	usualPage, maxPage = 50, 1000
	activityPath       = "/varve/broker/activity"
)

// browseRoutes list whatever the caller may look at, a page at a time.
func (rs routes) browseRoutes() []route {
	const paging = "in search offset limit"
	spaces := func(level policy.Level) handler {
		return func(c call) (any, error) {
			b, err := c.browse()
			if err != nil {
				return nil, err
			}
			page, total, err := rs.service.Spaces(c.Context(), c.who, level, b)
			return spacePage{append([]service.Space{}, page...), total}, err
		}
	}
	return []route{
		{pattern: "GET /varve/session", needs: service.Connect, summary: "Say who the caller is, and to which cluster", answer: rs.session, gives: session{}},
		{pattern: "GET /varve/tenants", needs: service.Connect, summary: "Search the tenants", answer: spaces(policy.Tenant), query: paging, gives: spacePage{}},
		{pattern: "GET /varve/namespaces", needs: service.Connect, summary: "Search the namespaces", answer: spaces(policy.Namespace), query: paging, gives: spacePage{}},
		{
			pattern: "GET /varve/topics", needs: service.Connect, summary: "Search the topics, without loading any",
			answer: rs.searchTopics, query: paging + " activity", gives: topicPage{},
		},
		{
			pattern: "GET " + activityPath, needs: service.Connect, summary: "Get what this broker alone has loaded of some topics",
			answer: rs.ownActivity, takes: []namedTopic{}, gives: []service.Activity{}, maxBodyBytes: 4 << 20,
		},
	}
}

type session struct {
	service.Standing
	Version string `json:"version"`
}

func (rs routes) session(c call) (any, error) {
	standing, err := rs.service.StandingOf(c.Context(), c.who)
	return session{standing, rs.Version}, err
}

func (c call) browse() (service.Browse, error) {
	offset, offsetErr := c.count("offset")
	limit, limitErr := c.count("limit")
	if limit > maxPage {
		limitErr = refusal.New(refusal.Invalid, "a page has at most %d rows, not %d", maxPage, limit)
	}
	tenant, namespace, _ := strings.Cut(c.URL.Query().Get("in"), "/")
	return service.Browse{
		In: policy.Target{Tenant: tenant, Namespace: namespace}, Search: c.URL.Query().Get("search"), Offset: int(offset), Limit: cmp.Or(int(limit), usualPage),
	}, cmp.Or(offsetErr, limitErr)
}

type spacePage struct {
	Rows  []service.Space `json:"rows"`
	Total int             `json:"total"`
}

type namedTopic struct {
	Topic      string `json:"topic"`
	Partitions uint32 `json:"partitions"`
}

type topicRow struct {
	namedTopic
	Activity *service.Activity `json:"activity,omitempty"`
}

type topicPage struct {
	Topics   []topicRow `json:"topics"`
	Total    int        `json:"total"`
	Problems []string   `json:"problems"`
}

func (rs routes) searchTopics(c call) (any, error) {
	b, err := c.browse()
	if err != nil {
		return nil, err
	}
	found, total, err := rs.service.Topics(c.Context(), c.who, b)
	page := topicPage{make([]topicRow, len(found)), total, []string{}}
	for i, topic := range found {
		page.Topics[i].namedTopic = namedTopic{topic.Name.String(), topic.Partitions}
	}
	if err != nil || len(found) == 0 || !c.flag("activity") {
		return page, err
	}
	c.body, _ = json.Marshal(page.Topics) // It cannot fail.
	own, ownErr := rs.activity(c)
	each, failures, err := askOthers[[]service.Activity](rs, c, activityPath, nil)
	page.Problems, each = uncounted(failures), append(each, own)
	for i, topic := range found {
		sum := &service.Activity{}
		for _, ofBroker := range each {
			if i < len(ofBroker) {
				sum.Add(ofBroker[i])
			}
		}
		if rest := topic.AtRest; rest != nil && sum.Loaded < int(max(topic.Partitions, 1)) {
			sum.Add(service.Activity{StoredBytes: rest.StoredBytes, BacklogBytes: rest.BacklogBytes, Subscriptions: rest.Subscriptions})
		}
		page.Topics[i].Activity = sum
	}
	return page, cmp.Or(ownErr, err)
}

func (rs routes) ownActivity(c call) (any, error) { return rs.activity(c) }

func (rs routes) activity(c call) ([]service.Activity, error) {
	var wanted []namedTopic
	if err := c.decode(&wanted, "a JSON list of topics"); err != nil {
		return nil, err
	} else if len(wanted) > maxPage {
		return nil, refusal.New(refusal.Invalid, "a page has at most %d rows, not %d", maxPage, len(wanted))
	}
	topics := make([]service.Listed, len(wanted))
	for i, each := range wanted {
		name, err := service.ParseTopic(each.Topic)
		if err != nil {
			return nil, err
		}
		topics[i] = service.Listed{Name: name, Partitions: each.Partitions}
	}
	return rs.service.ActivityOf(c.Context(), c.who, topics)
}
