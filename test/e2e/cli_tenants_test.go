package e2e

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
)

func TestTenantAndNamespaceCommands(t *testing.T) {
	s := startServer(t)
	wantSteps(t, s.tryCLI, [][]string{
		{"tenant create acme --admins bob,alice", "Created tenant acme."},
		{"tenant list", "acme\npublic\n"},
		{"namespace list acme", "acme has no namespaces."},
		{"namespace create acme/orders", "Created"},
		{"namespace list acme", "acme/orders\n"},
		{"policy set tenant://acme tenant-storage 1GiB", "tenant acme has tenant-storage 1GiB, from the tenant.\n"},
		{"policy set cluster:// tenant-max-namespaces 1", "the cluster has tenant-max-namespaces 1, from the cluster.\n"},
		{"policy list cluster://", "tenant-max-namespaces|1|cluster\n", "max-connections|50000|broker\n"},
		{"tenant set acme --clusters standalone", "alice, bob"},
		{"tenant show acme", "Admins|alice, bob\nClusters|standalone\nNamespaces|acme/orders\n", "tenant-storage|1GiB|tenant\n", "tenant-max-namespaces|1|cluster\n"},
		{"tenant set acme --admins=", "Updated"},
		{"tenant show acme", "Admins|-\nClusters|standalone\n"},
		{"policy unset tenant://acme tenant-storage", "tenant-storage none, from the broker"},
		{"policy set acme/orders dedup-snapshot-interval 1m", "has no effect: snapshots go by entries and bytes"},
		{"policy list acme/orders", "dedup-snapshot-interval|1m|namespace, with no effect\n"},
		{"policy unset acme/orders dedup-snapshot-interval", "acme/orders has no dedup-snapshot-interval.\n"},
		{"policy set --help", "levels: broker, cluster, tenant\n", "stored, with no effect: snapshots go by entries and bytes"},
		{"topic create acme/orders/t", "Created"},
		{"namespace bundles acme/orders", "0x00000000_0x10000000\n", "0xf0000000_0xffffffff\n"},
		{"namespace unload acme/orders", "Unloaded"},
		{"namespace unload acme/orders --bundle 0x00000000_0x10000000", "Unloaded"},
	}...)
	wantRefusals(t, s.tryCLI, 6, [][2]string{
		{"tenant create acme", "already exists"},
		{"tenant delete acme", "--force"},
		{"namespace delete acme/orders", "--force"},
	}...)
	wantRefusals(t, s.tryCLI, 3, [][2]string{
		{"tenant show none", "tenant none does not exist; `varve tenant list`"},
		{"namespace delete acme/none", "namespace acme/none does not exist; `varve namespace list acme`"},
		{"bookie set-group nobody:1 ssd", "there is no bookie"},
		{"produce none/such/t", "its namespace does not exist"},
	}...)
	wantRefusals(t, s.tryCLI, 1, [][2]string{
		{"tenant create other --clusters mars", "mars"},
		{"namespace create acme/more", "tenant-max-namespaces"},
		{"namespace split acme/orders 0x00000000_0x10000000", "standalone"},
	}...)
	wantRefusals(t, s.tryCLI, 2, [][2]string{
		{"tenant create a/b", "tenant name"},
		{"tenant create a --admins a,,b", "role"},
		{"tenant set acme", "give --admins or --clusters"},
		{"namespace create acme", "TENANT/NAMESPACE"},
		{"namespace split acme/orders 7", "varve namespace bundles"},
		{"namespace grant acme/orders r", "give --actions or --subscription"},
		{"namespace grant acme/orders r --actions read", "not produce, consume or replicate"},
		{"namespace revoke acme/orders ..", "part of a path"},
		{"policy set acme tenant-storage 1GiB", "tenant://TENANT"},
		{"policy set tenant://acme ttl 1h", "its levels are: broker, cluster, namespace, topic"},
		{"policy list tenant://", "tenant name"},
		{"policy list cluster://acme", "takes no name"},
	}...)
	wantSteps(t, s.tryCLI, [][]string{
		{"namespace delete acme/orders --force", "Deleted"},
		{"namespace create acme/orders"},
		{"topic list acme/orders", "has no topics"},
		{"topic create acme/orders/p --partitions 2"},
		{"tenant delete acme --force", "Deleted tenant acme."},
	}...)
	wantText(t, s.cli("", "tenant", "list"), "public\n")
}

func TestPermissionCommands(t *testing.T) {
	s := startServer(t)
	const odd = "a/b+c%2F:é\u202e"
	wantSteps(t, s.tryCLI, [][]string{
		{"namespace permissions public/default", "No role has a grant"},
		{"namespace grant public/default shop --actions produce,consume", "Granted"},
		{"namespace grant public/default shop --actions produce", "Granted produce on"},
		{"namespace grant public/default billing --actions consume --subscription a+b", "is reserved to billing.", "Granted consume"},
		{"namespace grant public/default " + odd + " --subscription a+b", `is reserved to "a/b+c%2F:é\u202e", billing.`},
		{"namespace permissions public/default", "billing|consume\nshop|produce\n", `a+b|"a/b+c%2F:é\u202e", billing`},
		{"namespace revoke public/default " + odd + " --subscription a+b", "is reserved to billing."},
		{"namespace revoke public/default billing --subscription a+b", "no longer reserved"},
		{"topic create t"},
		{"topic grant t shop --actions consume", "Granted"},
		{"topic grant t " + odd + " --actions consume", "Granted"},
		{"topic permissions t", `"a/b+c%2F:é\u202e"|consume`, "shop|consume, produce\n"},
		{"topic revoke t shop", "It still has produce, from the namespace."},
		{"namespace revoke public/default shop", "Revoked"},
	}...)
	wantRefusals(t, s.tryCLI, 3, [][2]string{
		{"namespace revoke public/default shop", "has no grant"},
		{"namespace revoke public/default billing --subscription a+b", "is not reserved"},
		{"topic grant none shop --actions consume", "does not exist"},
	}...)
	revoke := s.cliCommand("namespace", "revoke", "public/default", "billing")
	revoke.Env = append(revoke.Env, "VARVE_DRY_RUN=1")
	wantParts(t, run(t, revoke, "").stderr, "from VARVE_DRY_RUN")
	wantText(t, s.cli("", "namespace", "permissions", "public/default"), "ROLE      ACTIONS\nbilling   consume\n")
}

func TestClientCommandsTellOfARefusedPermission(t *testing.T) {
	s := startSecured(t)
	as := func(token string) func(string, ...string) outcome {
		return func(stdin string, args ...string) outcome { return s.tryCLIWith(token, stdin, args...) }
	}
	token := s.keys.token("shop")
	admin, shop := as(s.adminToken), as(token)
	wantRefusals(t, shop, 4, [][2]string{
		{"produce t", "permission denied: this role has no grant"},
		{"consume t", "permission denied"},
		{"tenant create acme", "takes a superuser"},
		{"namespace grant public/default shop --actions produce", `role "shop" may not administer`},
	}...)
	wantSteps(t, admin, []string{"namespace grant public/default shop --actions produce"})
	wantSteps(t, shop, []string{"produce t"}, []string{"tenant list", "no tenant that you administer"})
	wantRefusals(t, shop, 4, [2]string{"consume t -s s", `permission denied: role "shop" may not consume`}, [2]string{"consume t", "may not consume"})

	wantSteps(t, admin, []string{"namespace grant public/default shop --actions produce,consume"})
	var clients []attached
	for _, line := range []string{"produce t", "consume t", "consume t -s s"} {
		clients = append(clients, attach(t, command(t, append(strings.Fields(line), "--url", s.pulsar, "--tls-ca", s.keys.memberCA, "--token", token)...)))
	}
	testkit.Eventually(t, "the statistics show each client's role", func() bool {
		return strings.Count(admin("", "topic", "stats", "t").stdout, " shop ") == len(clients)
	})
	wantSteps(t, admin, []string{"namespace revoke public/default shop"})
	for _, client := range clients {
		client.wantRefusal("permission denied")
	}
}

func TestProduceTellsOfAQuota(t *testing.T) {
	s := startServer(t)
	wantSteps(t, s.tryCLI, []string{"subscription create t s"}, []string{"policy set t backlog-size 1KiB,then=reject"})
	producer := attach(t, s.cliCommand("produce", "t"))
	_, err := io.WriteString(producer.input, strings.Repeat("x", 2000)+"\n")
	testkit.Must(t, err)
	producer.wantRefusal("the topic refuses messages", "backlog-size of 1KiB")
	wantRefusals(t, s.tryCLI, 1, [2]string{"produce t", "the topic refuses messages"})
	wantSteps(t, s.tryCLI, []string{"topic stats t", "Over quota|a backlog of"}, []string{"policy set t backlog-size 1KiB"})
	testkit.Eventually(t, "it is held", func() bool {
		return strings.Contains(s.tryCLI("x\n", "produce", "t").stderr, "a quota holds producers")
	})

	wantSteps(t, s.tryCLI, []string{"policy set public/default max-message-size 1KiB"})
	s.tryCLI(strings.Repeat("x", 2000)+"\n", "produce", "small").wantRefusal(t, "the topic refuses messages", "max-message-size")
}

func TestGroupAndSplitCommands(t *testing.T) {
	c := startCluster(t, 1)
	b, bookie := c.brokers[0], c.bookies[1].address
	shows := func(part string, args ...string) {
		t.Helper()
		testkit.Eventually(t, fmt.Sprintf("%v shows %q", args, part), func() bool {
			return strings.Contains(columnGap.ReplaceAllString(c.brokers[1].cli("", args...), "|"), part)
		})
	}
	wantParts(t, b.cli("", "bookie", "set-group", bookie, "ssd", "--rack", "top"), "is in group ssd")
	shows("|top|ssd\n", "cluster", "status")
	wantParts(t, b.cli("", "bookie", "set-group", bookie, "default"), "is in no group")
	shows("|rack1|-\n", "cluster", "status")
	b.cli("", "namespace", "split", "public/default", "0x00000000_0x10000000")
	shows("0x00000000_0x08000000\n0x08000000_0x10000000\n", "namespace", "bundles", "public/default")
}
