//go:build monitoring

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

// shownQuery is one of the dashboard's, with the labels that its panel shows.
type shownQuery struct {
	where, expr string
	labels      []string
}

// dashboardQueries has the variables as they are at first: one cluster, and all of the rest.
func dashboardQueries(t *testing.T) (queries []shownQuery) {
	var dashboard struct {
		Templating struct {
			List []struct{ Name, Type, Query, AllValue string }
		}
		Panels []struct {
			Type, Title string
			Targets     []struct{ Expr, LegendFormat string }
			Panels      []json.RawMessage
		}
	}
	testkit.Must(t, json.Unmarshal(readShipped(t, "dashboard.json"), &dashboard))
	values := []string{"$job", "varve", "$__rate_interval", "1m"}
	for _, v := range dashboard.Templating.List {
		if values = append(values, "$"+v.Name, v.AllValue); v.Type != "query" {
			continue
		}
		parts := regexp.MustCompile(`^label_values\((.+), (\w+)\)$`).FindStringSubmatch(v.Query)
		if parts == nil {
			t.Fatalf("the query of the variable %s is of a kind that cannot be checked", v.Name)
		}
		queries = append(queries, shownQuery{"the variable " + v.Name, parts[1], parts[2:]})
	}
	for _, panel := range dashboard.Panels {
		if (panel.Type == "row") != (len(panel.Targets) == 0) || len(panel.Panels) > 0 {
			t.Fatalf("%q has no query, or hides other panels", panel.Title)
		}
		for _, target := range panel.Targets {
			query := shownQuery{where: panel.Title, expr: target.Expr}
			for _, label := range regexp.MustCompile(`\{\{(\w+)\}\}`).FindAllStringSubmatch(target.LegendFormat, -1) {
				query.labels = append(query.labels, label[1])
			}
			queries = append(queries, query)
		}
	}
	for i := range queries {
		if queries[i].expr = strings.NewReplacer(values...).Replace(queries[i].expr); strings.Contains(queries[i].expr, "$") {
			t.Fatalf("%s has a variable that is not defined: %s", queries[i].where, queries[i].expr)
		}
	}
	return queries
}

func scrapeJob(name, more string, targets ...string) string {
	return fmt.Sprintf(`{job_name: %s, %s static_configs: [{targets: ["%s"]}]}`, name, more, strings.Join(targets, `", "`))
}

// startMonitored has a cluster, another that it replicates to, and a third with TLS that Prometheus needs a token for.
func startMonitored(t *testing.T) (*cluster, *prometheusServer) {
	c, peer := &cluster{t: t, etcd: []string{freeAddress(t)}}, freeAddress(t)
	all, targets := []*process{newMember(t, c.etcd[0], peer, []string{peer})}, []string{}
	for range 3 {
		targets = append(targets, freeAddress(t))
		b := c.newBookie("--http-addr", targets[len(targets)-1])
		c.bookies, all = append(c.bookies, b), append(all, b.process)
	}
	store := "file://" + t.TempDir()
	for range 2 {
		b := c.newBroker("--cluster", "east", "--offload-url", store, "--backup-every", "1h", "--topic-idle-after", "500ms", "--sweep-every", "500ms")
		c.brokers, all, targets = append(c.brokers, b), append(all, b.process), append(targets, b.http)
	}
	secured := startAnotherSecured(t, "--metrics-roles", "prometheus")
	p := startPrometheus(t, scrapeJob("varve", "", targets...), scrapeJob("varve-secured", fmt.Sprintf(
		"scheme: https, tls_config: {ca_file: %q}, authorization: {credentials_file: %q},", secured.keys.memberCA, testkit.WriteFile(t, []byte(secured.keys.token("prometheus"))),
	), secured.http))
	for _, server := range all {
		server.launch()
	}
	west := startAnother(t, "--cluster", "west")
	for _, server := range all {
		server.awaitBanner(readyPattern)
	}
	for _, b := range c.brokers {
		b.awaitStatus("Brokers up: 2. Bookies up: 3 of 3. Healthy.")
	}
	c.brokers[0].cli("", "geo", "link", "public/default", "--to-admin-url", west.http)
	pulsartest.Publish(t, secured.clientWith(secured.adminToken).Producer(unbatched("payroll")), "1")
	return c, p
}

// keepBusy has clients that are well and one that is not, and work that a cluster does only now and then.
func keepBusy(c *cluster) (round func()) {
	t, client, admin := c.t, c.client(), c.brokers[0]
	admin.cli("", "subscription", "create", "abandoned", "s")
	admin.cli("waits\n", "produce", "abandoned")
	admin.cli("", "topic", "create", "orders")
	admin.cli("", "policy", "set", "orders", "subscription-dispatch-rate", "50")
	client.Consumer(pulsar.ConsumerOptions{Topic: "orders", SubscriptionName: "slow", ReceiverQueueSize: 1})
	consumer, producer := client.Consumer(pulsar.ConsumerOptions{Topic: "orders", SubscriptionName: "well"}), client.Producer(unbatched("orders"))
	pulsartest.Publish(t, producer, testkit.Numbered(0, 100)...)
	pulsartest.Take(t, consumer, 100)
	return func() {
		pulsartest.Publish(t, producer, "another")
		testkit.Must(t, consumer.AckCumulative(pulsartest.Take(t, consumer, 1)[0]))
		// It is unloaded, so this loads it and reads from the bookies.
		admin.request("PUT", "/admin/v2/persistent/public/default/replayed/unload", "")
		admin.cli("one more\n", "produce", "replayed")
		admin.cli("", "consume", "replayed", "--from", "earliest", "-n", "1")
	}
}

// seriesRead has a query for each selector in the others. A rule gives nothing while all is well, and an expression
// can hide a series that is missing.
func seriesRead(t *testing.T, panels []shownQuery, rules []alertRule) (queries []shownQuery) {
	readers := map[string]string{}
	note := func(where, expr string) {
		selectors := selectorsOf(expr)
		if len(selectors) == 0 {
			t.Fatalf("%s reads no metric", where)
		}
		for _, selector := range selectors {
			readers[selector] = where
		}
	}
	for _, panel := range panels {
		note(panel.where, panel.expr)
	}
	for _, rule := range rules {
		note(rule.Alert, rule.Expr)
	}
	for _, selector := range slices.Sorted(maps.Keys(readers)) {
		queries = append(queries, shownQuery{where: readers[selector], expr: selector})
	}
	return queries
}

// awaitShown calls meanwhile before each look.
func (p *prometheusServer) awaitShown(queries []shownQuery, meanwhile func()) {
	p.t.Helper()
	p.awaitNone("every panel has data, and every series is exported", func() (problems []string) {
		meanwhile()
		queries = slices.DeleteFunc(queries, func(query shownQuery) bool {
			found, err := p.query(query.expr)
			if err != nil {
				p.t.Fatalf("%s: %s fails: %v", query.where, query.expr, err)
			}
			hasData := slices.ContainsFunc(found, func(labels map[string]string) bool {
				return !slices.ContainsFunc(query.labels, func(label string) bool { return labels[label] == "" })
			})
			if !hasData {
				problems = append(problems, fmt.Sprintf("%s: %s has no series with the labels %q", query.where, query.expr, query.labels))
			}
			return hasData
		})
		return problems
	})
}

func TestMonitoringOfARealCluster(t *testing.T) {
	panels, rules := dashboardQueries(t), shippedRules(t)
	var whileWell, onceBroken []shownQuery
	for _, query := range slices.Concat(panels, seriesRead(t, panels, rules)) {
		if strings.Contains(query.expr, "ALERTS") {
			onceBroken = append(onceBroken, query)
		} else {
			whileWell = append(whileWell, query)
		}
	}
	t.Logf("the dashboard has %d queries, and there are %d rules", len(panels), len(rules))

	c, p := startMonitored(t)
	round := keepBusy(c)
	p.awaitData(`count(up == 1) == 6`, `pulsar_in_messages_total{job="varve-secured", topic="persistent://public/default/payroll"} == 1`,
		`varve_subscription_waiting{subscription="slow", reason="slow-consumer"}`, `varve_unloaded_backlog_idle_seconds{topic=~".*/abandoned"}`,
		`max_over_time(pulsar_replication_rate_out{cluster="east", remote_cluster="west"}[5m]) > 0`)
	p.awaitShown(whileWell, round)
	for _, rule := range rules {
		if _, err := p.query(rule.Expr); err != nil {
			t.Fatalf("%s fails: %v", rule.Alert, err)
		}
	}
	// Other tests may be filling the disk, or slowing it.
	p.awaitData(`absent(ALERTS{alertname!~"VarveBookieFilling|VarvePublishSlow"})`)

	c.bookies[2].kill()
	p.awaitData(`ALERTS{alertname="VarveServerDown", alertstate="firing"}`)
	p.awaitShown(onceBroken, func() {})
}

func TestMonitoringRulesAreExplained(t *testing.T) {
	manual, cases := string(readShipped(t, "../../docs/monitoring.md")), string(readShipped(t, "alerts_test.yml"))
	for _, rule := range shippedRules(t) {
		page, anchor, linked := strings.Cut(rule.Annotations["runbook"], "#")
		switch {
		case rule.Labels["severity"] == "" || rule.Annotations["summary"] == "":
			t.Errorf("%s lacks a severity or a summary", rule.Alert)
		case !linked && !strings.Contains(rule.Annotations["description"], "`varve "):
			t.Errorf("%s names neither a page nor a command", rule.Alert)
		case linked && !regexp.MustCompile(`(?mi)^#+ `+strings.ReplaceAll(anchor, "-", `\W+`)+`\W*$`).Match(readShipped(t, "../../"+page)):
			t.Errorf("%s links to a heading that %s lacks", rule.Alert, page)
		case !strings.Contains(manual, "`"+rule.Alert+"`") || !strings.Contains(cases, `"`+rule.Alert+`"`):
			t.Errorf("%s is not in the manual, or has no case in alerts_test.yml", rule.Alert)
		}
	}
}

func TestMonitoringRulesFireAtTheirThresholds(t *testing.T) {
	if *promtoolPath == "" {
		t.Skip("PROMTOOL is not set")
	}
	for command, file := range map[string]string{"test rules": "alerts_test.yml", "check config": "prometheus.yml"} {
		args := append(strings.Fields(command), filepath.Join(monitoringDir, file))
		if output, err := exec.CommandContext(testkit.Context(t), *promtoolPath, args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", command, err, output)
		}
	}
}
