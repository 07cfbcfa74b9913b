package admin

import (
	"net/http"

	"github.com/varve-io/varve/broker/internal/service"
)

func (rs routes) clusterRoutes() []route {
	const path = v2 + "/clusters/{cluster}"
	return []route{
		{
			pattern: "GET " + v2 + "/clusters", needs: service.Connect, summary: "List the clusters", gives: []string{},
			answer: func(c call) (any, error) { return rs.service.Clusters(c.Context(), c.who) },
		},
		{pattern: "GET " + path, needs: service.Operate, summary: "Get how to reach a cluster", answer: rs.cluster, gives: clusterData{}},
		{pattern: "PUT " + path, needs: service.Operate, summary: "Make a cluster known", answer: rs.describeCluster, takes: clusterData{}},
		{pattern: "POST " + path, needs: service.Operate, summary: "Replace how to reach a cluster", answer: rs.describeCluster, takes: clusterData{}},
		{
			pattern: "DELETE " + path, needs: service.Operate, summary: "Forget another cluster",
			answer: func(c call) (any, error) {
				return nil, rs.service.DeleteCluster(c.Context(), c.who, c.PathValue("cluster"))
			},
		},
		{pattern: "GET " + path + "/peers", needs: service.Operate, summary: "Get a cluster's peers", answer: rs.clusterPeers, gives: []string{}},
		{pattern: "POST " + path + "/peers", needs: service.Operate, summary: "Set a cluster's peers", answer: rs.setClusterPeers, takes: []string{}, audited: true},
	}
}

type clusterData struct {
	HTTP       string   `json:"serviceUrl,omitempty"`
	HTTPS      string   `json:"serviceUrlTls,omitempty"`
	Pulsar     string   `json:"brokerServiceUrl,omitempty"`
	PulsarTLS  string   `json:"brokerServiceUrlTls,omitempty"`
	Peers      []string `json:"peerClusterNames,omitempty"`
	Plugin     string   `json:"authenticationPlugin,omitempty"`
	Parameters string   `json:"authenticationParameters,omitempty"`
}

func (rs routes) cluster(c call) (any, error) {
	k, err := rs.service.KnownCluster(c.Context(), c.who, c.PathValue("cluster"))
	if err != nil {
		return nil, err
	} else if k != nil {
		return clusterData{k.HttpUrl, k.HttpsUrl, k.PulsarUrl, k.PulsarTlsUrl, k.Peers, k.AuthenticationPlugin, k.AuthenticationParameters}, nil
	}
	brokers, err := rs.brokers(c)
	if err != nil {
		return nil, err
	}
	urls := c.urlsOf(brokers[0])
	return clusterData{HTTP: urls.HTTP, HTTPS: urls.HTTPS, Pulsar: urls.Pulsar, PulsarTLS: urls.PulsarTLS}, nil
}

func (rs routes) describeCluster(c call) (any, error) {
	var d clusterData
	if err := c.need(&d, `JSON of the form {"serviceUrl":"http://host:8080","brokerServiceUrl":"pulsar://host:6650"}`); err != nil {
		return nil, err
	}
	return nil, rs.service.EditCluster(c.Context(), c.who, c.PathValue("cluster"), c.Method == http.MethodPut, func(k *service.KnownCluster) {
		k.HttpUrl, k.HttpsUrl, k.PulsarUrl, k.PulsarTlsUrl = d.HTTP, d.HTTPS, d.Pulsar, d.PulsarTLS
		k.Peers, k.AuthenticationPlugin, k.AuthenticationParameters = d.Peers, d.Plugin, d.Parameters
	})
}

func (rs routes) clusterPeers(c call) (any, error) {
	known, err := rs.service.KnownCluster(c.Context(), c.who, c.PathValue("cluster"))
	return append([]string{}, known.GetPeers()...), err
}

func (rs routes) setClusterPeers(c call) (any, error) {
	var peers []string
	if err := c.decode(&peers, "a JSON list of clusters"); err != nil {
		return nil, err
	}
	return nil, rs.service.EditCluster(c.Context(), c.who, c.PathValue("cluster"), false, func(k *service.KnownCluster) { k.Peers = peers })
}
