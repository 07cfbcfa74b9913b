package admin

import (
	"slices"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/names"
)

func (rs routes) brokerRoutes() []route {
	const path = v2 + "/brokers"
	says := func(text string) handler { return func(call) (any, error) { return plainText(text), nil } }
	return []route{
		{
			pattern: "GET /varve/cluster", needs: service.Operate, summary: "Get the brokers, bundles and bookies, and what is wrong", gives: service.ClusterStatus{},
			answer: func(c call) (any, error) { return rs.service.ClusterStatus(c.Context(), c.who) },
		},
		{
			pattern: "GET /varve/cluster/formats", needs: service.Operate, summary: "Get the cluster's format version, and the newest that each node knows", gives: service.FormatSurvey{},
			answer: func(c call) (any, error) { return rs.service.Formats(c.Context(), c.who) },
		},
		{
			pattern: "POST /varve/cluster/finalize", needs: service.Operate, summary: "Raise the format version to the newest, for good", gives: service.Finalized{},
			answer: func(c call) (any, error) { return rs.service.Finalize(c.Context(), c.who) },
		},
		{pattern: "GET " + path, needs: service.Operate, summary: "List the brokers", answer: rs.listBrokers, gives: []string{}},
		{pattern: "GET " + path + "/leaderBroker", needs: service.Operate, summary: "Name the first broker, as there is no leader", answer: rs.leader, gives: brokerInfo{}},
		{
			pattern: "GET " + path + "/health", needs: service.Operate, summary: "Check that etcd and an ack quorum of bookies answer", gives: plainText(""),
			answer: func(c call) (any, error) { return plainText("ok"), rs.service.CheckHealth(c.Context(), c.who) },
		},
		{pattern: "GET " + path + "/ready", needs: service.Connect, summary: "Check that the broker serves", answer: says("ok"), gives: plainText("")},
		{pattern: "GET " + path + "/version", needs: service.Connect, summary: "Get the broker's version", answer: says(rs.Version), gives: plainText("")},
		{pattern: "GET " + path + "/{cluster}", needs: service.Operate, summary: "List this cluster's brokers", answer: rs.listBrokers, gives: []string{}},
		{
			pattern: "GET " + path + "/{cluster}/{broker}/ownedNamespaces", needs: service.Operate, summary: "List a broker's bundles",
			answer: rs.ownedBundles, gives: map[string]ownershipStatus{},
		},
	}
}

// brokers is never empty.
func (rs routes) brokers(c call) (all []service.Owner, err error) {
	if cluster := c.PathValue("cluster"); cluster != "" && cluster != rs.service.ClusterName() {
		return nil, refusal.New(refusal.NotFound, "this is cluster %s, not %s", rs.service.ClusterName(), cluster)
	}
	all, err = rs.service.Brokers(c.Context(), c.who)
	for i := range all {
		all[i] = c.asReached(all[i])
	}
	return all, err
}

func (rs routes) listBrokers(c call) (any, error) {
	all, err := rs.brokers(c)
	var listed []string
	for _, broker := range all {
		listed = append(listed, broker.HTTP)
	}
	return listed, err
}

type brokerInfo struct {
	ID  string `json:"brokerId"`
	URL string `json:"serviceUrl"`
}

func (rs routes) leader(c call) (any, error) {
	all, err := rs.brokers(c)
	if err != nil {
		return nil, err
	}
	return brokerInfo{all[0].HTTP, c.scheme() + all[0].HTTP}, nil
}

type ownershipStatus struct {
	Assignment string `json:"broker_assignment"`
	Controlled bool   `json:"is_controlled"`
	Active     bool   `json:"is_active"`
}

func (rs routes) ownedBundles(c call) (any, error) {
	all, err := rs.brokers(c)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(all, func(broker service.Owner) bool { return broker.HTTP == c.PathValue("broker") })
	if i < 0 {
		return nil, refusal.New(refusal.NotFound, "there is no broker %s", names.Quote(c.PathValue("broker")))
	}
	bundles, err := rs.service.BundlesOf(c.Context(), c.who, all[i])
	owned := map[string]ownershipStatus{}
	for _, name := range bundles {
		owned[name] = ownershipStatus{Assignment: "shared", Active: true}
	}
	return owned, err
}
