package e2e

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
	"github.com/varve-io/varve/metastore"
)

func TestAdminManagesClustersTenantsAndNamespaces(t *testing.T) {
	s := startServer(t)
	admin, namespace := s.stockAdmin(), *surely(utils.GetNamespaceName("acme/ns"))(t)
	far := utils.ClusterData{Name: "far", ServiceURL: "http://far:8080", BrokerServiceURL: "pulsar://a:6650,b:6650", PeerClusterNames: []string{"standalone"}}
	acme := utils.TenantData{Name: "acme", AdminRoles: []string{"boss"}, AllowedClusters: []string{"far", "standalone"}}
	initial := utils.NewDefaultPolicies()
	initial.MessageTTLInSeconds, initial.PublishMaxMessageRate["standalone"] = new(60), utils.PublishRate{PublishThrottlingRateInMsg: 500, PublishThrottlingRateInByte: -1}
	initial.BacklogQuotaMap[utils.MessageAge] = utils.NewBacklogQuota(-1, 90, utils.ProducerException)
	testkit.Must(t, errors.Join(admin.Clusters().Create(far), admin.Tenants().Create(acme), admin.Namespaces().CreateNsWithPolices("acme/ns", *initial),
		admin.Namespaces().GrantNamespacePermission(namespace, "a b+é@x", []utils.AuthAction{"consume"})))
	client := s.client()
	pulsartest.Publish(t, client.Producer(unbatched("acme/ns/t")), "old")

	s.killAndRestart()
	admin = s.stockAdmin()
	far.Name, acme.Name = "", ""
	wantSame(t, surely(admin.Clusters().Get("far"))(t), far)
	wantSame(t, surely(admin.Tenants().Get("acme"))(t), acme)
	wantSame(t, surely(admin.Tenants().List())(t), []string{"acme", "public"})
	wantSame(t, surely(admin.Namespaces().GetNamespaces("acme"))(t), []string{"acme/ns"})
	stored := surely(admin.Namespaces().GetPolicies("acme/ns"))(t)
	wantSame(t, []any{stored.MessageTTLInSeconds, stored.PublishMaxMessageRate, stored.BacklogQuotaMap, stored.ReplicationClusters, stored.Bundles.NumBundles},
		[]any{initial.MessageTTLInSeconds, initial.PublishMaxMessageRate, initial.BacklogQuotaMap, []string{"standalone"}, 16})
	wantStatus(t, admin.Namespaces().DeleteNamespace("acme/ns"), 409, "acme/ns/t")
	wantStatus(t, admin.Tenants().Delete("acme"), 409, "acme/ns")
	wantStatus(t, admin.Clusters().Delete("far"), 412, "tenant acme")

	const parted = "/admin/v2/persistent/acme/ns/p"
	s.wantExchanges([]exchange{done("PUT", parted+"/partitions", "2"), done("PUT", parted+"-partition-1/properties", `{"a":"b"}`)})
	client.Close()
	s.wantExchanges([]exchange{done("DELETE", "/admin/v2/tenants/acme?force=true", ""), done("DELETE", "/admin/v2/clusters/far", "")})
	if _, clusters := s.request("GET", "/admin/v2/clusters", ""); clusters != `["standalone"]` {
		t.Fatalf("the clusters are %s", clusters)
	}
	s.wantExchanges([]exchange{
		done("PUT", "/admin/v2/tenants/acme", ""), done("PUT", acmeNamespace, ""),
		{"GET", acmeNamespace + "/permissions", "", 200, "{}"}, {"GET", acmeNamespace + "/messageTTL", "", 204, ""},
		done("PUT", parted+"/partitions", "2"), {"GET", parted + "-partition-1/properties", "", 200, "{}"},
	})
	pulsartest.WantPayloads(t, s.client().ReadAll("acme/ns/t"))
}

func TestBadInputAboutTenantsNamesItsFieldAndChangesNothing(t *testing.T) {
	s := startServer(t)
	_, before := s.request("GET", namespaceRoute, "")
	const tenant, fresh, config = "/admin/v2/tenants/new", "/admin/v2/namespaces/public/new", "/admin/v2/brokers/configuration/"
	s.wantExchanges([]exchange{
		{"PUT", tenant, `{"adminRoles":"boss"}`, 406, "adminRoles"},
		{"PUT", tenant, `{"adminRoles":[""]}`, 412, "role name is empty"},
		{"PUT", tenant, `{"allowedClusters":["mars"]}`, 412, "allowedClusters"},
		{"PUT", "/admin/v2/tenants/public", "", 409, "already exists"},
		{"POST", "/admin/v2/tenants/public", "", 406, "adminRoles"},
		{"POST", tenant, "{}", 404, "Tenant does not exist"},
		{"PUT", "/admin/v2/namespaces/new/ns", "", 404, "Tenant does not exist"},
		{"PUT", namespaceRoute, "", 409, "already exists"},
		{"PUT", fresh, `{"message_ttl_in_seconds":-1}`, 412, "message_ttl_in_seconds"},
		{"PUT", fresh, `{"publishMaxMessageRate":5}`, 412, "publishMaxMessageRate"},
		{"PUT", fresh, `{"auth_policies":{"namespace_auth":{"a":["rule"]}}}`, 412, "rule"},
		{"PUT", fresh, `{"replication_clusters":["mars"]}`, 412, "no cluster"},
		{"PUT", fresh, `[]`, 406, "object"},
		{"GET", fresh, "", 404, "Namespace does not exist"},
		{"POST", namespaceRoute + "/permissions/a", `"produce"`, 406, "list of actions"},
		{"POST", namespaceRoute + "/permissions/a%00", `["produce"]`, 412, "control character"},
		{"POST", namespaceRoute + "/publishRate", `{"publishThrottlingRateInMsg":"many"}`, 412, "publishThrottlingRateInMsg"},
		{"POST", namespaceRoute + "/backlogQuota", `{"limitSize":5,"policy":"drop"}`, 412, "policy must be"},
		{"POST", namespaceRoute + "/backlogQuota?backlogQuotaType=weight", `{}`, 412, "backlogQuotaType"},
		{"POST", namespaceRoute + "/persistence", `{"bookkeeperEnsemble":3,"bookkeeperWriteQuorum":3,"bookkeeperAckQuorum":2}`, 412, "bookies number 1"},
		{"PUT", namespaceRoute + "/0x00000000_0x00000001/unload", "", 404, "no bundle"},
		{"PUT", namespaceRoute + "/0x00000000_0x10000000/split", "", 412, "standalone"},
		{"PUT", "/admin/v2/clusters/far", `{"serviceUrl":"far:8080"}`, 412, "serviceUrl"},
		{"DELETE", "/admin/v2/clusters/standalone", "", 412, "this cluster"},
		{"POST", config + "jvmHeap/1", "", 412, "jvmHeap"},
		{"POST", config + "maxProducersPerTopic/few", "", 412, "max-producers"},
		{"PATCH", namespaceRoute, "", 405, "DELETE, GET, PUT"},
		{"GET", "/admin/v2/resourcegroups", "", 404, "no route"},
		{"GET", "/admin/v3/functions/public/default", "", 501, "functions"},
		{"POST", "/admin/v3/sinks/public/default/s", "", 501, "connectors"},
		{"GET", "/admin/v3/packages/function/public/default", "", 501, "packages"},
		{"GET", "/admin/v2/tenants", "", 200, `["public"]`},
		{"GET", config + "values", "", 200, `{}`},
		{"GET", namespaceRoute, "", 200, before},
	})
}

func TestPoliciesReadBackAsTerraformWroteThem(t *testing.T) {
	s := startServer(t)
	for route, body := range map[string]string{
		"backlogQuota":          `{"limitSize":0,"limitTime":3600,"policy":"producer_request_hold"}`,
		"inactiveTopicPolicies": `{"inactiveTopicDeleteMode":"delete_when_subscriptions_caught_up","maxInactiveDurationSeconds":120,"deleteWhileInactive":false}`,
		"autoTopicCreation":     `{"allowAutoTopicCreation":false,"topicType":"partitioned","defaultNumPartitions":3}`,
		"dispatchRate":          `{"dispatchThrottlingRateInMsg":0,"dispatchThrottlingRateInByte":5,"ratePeriodInSecond":0,"relativeToPublishRate":false}`,
	} {
		path := namespaceRoute + "/" + route
		s.wantExchanges([]exchange{done("POST", path, body), {"GET", strings.Replace(path, "Quota", "QuotaMap", 1), "", 200, body}})
	}
	s.setPolicy(ofNamespace, "dispatch-rate", "7")
	s.wantExchanges([]exchange{{"GET", namespaceRoute + "/dispatchRate", "", 200, `InMsg":7`}})
}

func TestOddNamesOfNamespacesAreRefusedOrShareNothing(t *testing.T) {
	s := startServer(t)
	for _, name := range []string{"a b", "a%b", "a+b", "é", "a/b", "a%2Fb"} {
		s.wantExchanges([]exchange{
			{"PUT", "/admin/v2/tenants/" + url.PathEscape(name), "", 412, "tenant name"},
			{"PUT", "/admin/v2/namespaces/public/" + url.PathEscape(name), "", 412, "namespace name"},
		})
	}
	client, namespaces := s.client(), []string{"a/a", "a/a:b", "a/a=b", "a/A", "a/a.", "a:a/a", "a.a/persistent"}
	for _, namespace := range namespaces {
		s.request("PUT", "/admin/v2/tenants/"+strings.Split(namespace, "/")[0], "")
		s.wantExchanges([]exchange{done("PUT", "/admin/v2/namespaces/"+namespace, "")})
		producer := client.Producer(unbatched(namespace + "/t"))
		pulsartest.Publish(t, producer, namespace)
		producer.Close()
	}
	for _, namespace := range namespaces {
		wantSame(t, surely(s.stockAdmin().Namespaces().GetTopics(namespace))(t), []string{"persistent://" + namespace + "/t"})
		pulsartest.WantPayloads(t, client.ReadAll(namespace+"/t"), namespace)
		s.wantExchanges([]exchange{done("DELETE", "/admin/v2/namespaces/"+namespace+"?force=true", "")})
	}
}

func (c *cluster) kv() metastore.KV {
	client, err := metastore.Dial(c.etcd)
	testkit.Must(c.t, err)
	c.t.Cleanup(func() { _ = client.Close() })
	return metastore.NewEtcd(client, metastore.Prefix)
}

func TestNamespaceThatIsDeletedWhileTopicsAreCreatedLeavesNone(t *testing.T) {
	c := startCluster(t, 1)
	const namespace = "/admin/v2/namespaces/public/doomed"
	for round := range 6 {
		c.brokers[0].wantExchanges([]exchange{done("PUT", namespace, "")})
		var calls sync.WaitGroup
		for i := range 8 {
			calls.Go(func() {
				c.brokers[1].request("PUT", fmt.Sprint("/admin/v2/persistent/public/doomed/", i, "/subscription/s"), "")
			})
		}
		status, _ := c.brokers[0].request("DELETE", fmt.Sprint(namespace, "?force=", round%2 == 0), "")
		if calls.Wait(); status != 204 {
			c.brokers[1].wantExchanges([]exchange{done("DELETE", namespace+"?force=true", "")})
		}
		wantSame(t, len(surely(metastore.List(t.Context(), c.kv(), metastore.TopicsOf("public", false)))(t).Records), 0)
	}
}

func TestClusterAdminActsOnBundlesBookiesAndEveryBroker(t *testing.T) {
	c := startCluster(t, 1)
	first, admin, client := c.brokers[0], c.brokers[1].stockAdmin(), c.client()
	wantSame(t, len(surely(admin.Brokers().GetActiveBrokers("standalone"))(t)), 2)
	testkit.Must(t, admin.Brokers().HealthCheckWithTopicVersion(utils.TopicVersionV2))
	first.wantExchanges([]exchange{{"GET", "/varve/heartbeat", "", 403, "members"}})
	first.wantExchanges([]exchange{{"POST", "/admin/v2/brokers/configuration/maxProducersPerTopic/7", "", 200, ""}})
	wantSame(t, surely(admin.Brokers().GetRuntimeConfigurations())(t)["max-producers"], "7")

	producer := client.Producer(unbatched("t"))
	pulsartest.Publish(t, producer, "a")
	for _, through := range c.brokers {
		bundle := surely(through.stockAdmin().Topics().GetBundleRange(adminName("t")))(t)
		testkit.Must(t, first.stockAdmin().Namespaces().SplitNamespaceBundle("public/default", bundle, true))
		testkit.Eventually(t, "both know", func() bool {
			return surely(admin.Topics().GetBundleRange(adminName("t")))(t) != bundle && surely(first.stockAdmin().Topics().GetBundleRange(adminName("t")))(t) != bundle
		})
	}
	first.wantExchanges([]exchange{{"GET", namespaceRoute + "/bundles", "", 200, `"numBundles":18`}})

	for i, group := range []string{"slow", "fast", "fast"} {
		first.wantExchanges([]exchange{done("POST", "/admin/v2/bookies/racks-info/"+c.bookies[i].address+"?group="+group, "")})
	}
	for _, b := range c.brokers {
		testkit.Eventually(t, "it knows the groups", func() bool {
			_, status := b.request("GET", "/varve/cluster", "")
			return strings.Count(status, `"group":"fast"`) == 2
		})
	}
	first.setPolicy(ofNamespace, "quorum", "2/2/1")
	first.setPolicy(ofNamespace, "bookie-affinity", "fast")
	kv := c.kv()
	var ledger *metapb.Ledger
	testkit.Eventually(t, "the live topic moves to such a ledger", func() bool {
		id := pulsartest.Publish(t, producer, "b")[0]
		ledger = surely(metastore.Get(t.Context(), kv, metastore.LedgerKey(entry.LedgerID(id.LedgerID()))))(t).Record
		return ledger.GetPrimaryGroups() == "fast"
	})
	cookies := surely(metastore.List(t.Context(), kv, metastore.Cookies))(t).Records
	var groups []string
	for _, id := range ledger.GetFragments()[0].GetBookies() {
		groups = append(groups, cookies[id].Record.GetGroup())
	}
	wantSame(t, []any{groups, ledger.GetAckQuorum()}, []any{[]string{"fast", "fast"}, uint32(1)})

	for i := range 8 {
		first.wantExchanges([]exchange{done("PUT", fmt.Sprint(topicsRoute, i, "/subscription/s"), "")})
		pulsartest.Publish(t, client.Producer(unbatched(fmt.Sprint(i))), "a")
	}
	namespace := *surely(utils.GetNamespaceName("public/default"))(t)
	testkit.Must(t, errors.Join(admin.Namespaces().Unload("public/default"), admin.Namespaces().ClearNamespaceBacklog(namespace)))
	for i := range 8 {
		wantSame(t, first.backlogAt(fmt.Sprint(i, "/stats"), "s").MsgBacklog, 0)
	}
	testkit.Must(t, admin.Namespaces().UnsubscribeNamespace(namespace, "s"))
	for i := range 8 {
		wantSame(t, surely(admin.Subscriptions().List(adminName(fmt.Sprint(i))))(t), []string{})
	}

	c.bookies[0].kill()
	c.bookies[1].kill()
	wantStatus(t, admin.Brokers().HealthCheckWithTopicVersion(utils.TopicVersionV2), 503, "1 bookies answer")
}
