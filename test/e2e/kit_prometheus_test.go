//go:build monitoring

package e2e

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/varve-io/varve/internal/testkit"
)

var (
	prometheusPath = flag.String("prometheus", "", "the path of Prometheus")
	promtoolPath   = flag.String("promtool", "", "the path of promtool, if there is one")
)

const monitoringDir = "../../deploy/monitoring"

func readShipped(t *testing.T, path string) []byte {
	content, err := os.ReadFile(filepath.Join(monitoringDir, path))
	testkit.Must(t, err)
	return content
}

type alertRule struct {
	Alert, Expr         string
	Labels, Annotations map[string]string
}

func shippedRules(t *testing.T) (rules []alertRule) {
	var file struct{ Groups []struct{ Rules []alertRule } }
	testkit.Must(t, yaml.Unmarshal(readShipped(t, "alerts.yml"), &file))
	for _, group := range file.Groups {
		rules = append(rules, group.Rules...)
	}
	if len(rules) == 0 {
		t.Fatal("there are no rules")
	}
	return rules
}

// prometheusServer has the shipped rules, with no wait before they fire.
type prometheusServer struct {
	*process
	address string
}

// startPrometheus takes the entries of scrape_configs.
func startPrometheus(t *testing.T, jobs ...string) *prometheusServer {
	if *prometheusPath == "" {
		t.Fatal("give `make test-monitoring` the path of Prometheus, as PROMETHEUS")
	}
	rules := testkit.WriteFile(t, regexp.MustCompile(`(?m)^ +for: .*\n`).ReplaceAll(readShipped(t, "alerts.yml"), nil))
	config := testkit.WriteFile(t, fmt.Appendf(nil,
		"global: {scrape_interval: 1s, evaluation_interval: 1s}\nrule_files: [%q]\nscrape_configs: [%s]\n", rules, strings.Join(jobs, ", ")))
	p, dir := &prometheusServer{address: freeAddress(t)}, t.TempDir()
	p.process = newProcess(t, func() []string {
		return []string{"--config.file", config, "--storage.tsdb.path", dir, "--web.listen-address", p.address}
	})
	p.program = *prometheusPath
	p.launch()
	return p
}

// call fails if Prometheus does.
func (p *prometheusServer) call(path string, form url.Values, data any) error {
	request, err := http.NewRequestWithContext(testkit.Context(p.t), http.MethodGet, "http://"+p.address+"/api/v1/"+path+"?"+form.Encode(), nil)
	testkit.Must(p.t, err)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	reply := struct {
		Status, Error string
		Data          any
	}{Data: data}
	if err := errors.Join(json.NewDecoder(response.Body).Decode(&reply), response.Body.Close()); err != nil || reply.Status == "success" {
		return err
	}
	return errors.New(reply.Error)
}

// query gives the labels of each series that has a number.
func (p *prometheusServer) query(expr string) (found []map[string]string, err error) {
	var data struct {
		Result []struct {
			Metric map[string]string
			Value  [2]any
		}
	}
	err = p.call("query", url.Values{"query": {expr}}, &data)
	for _, series := range data.Result {
		if series.Value[1] != "NaN" {
			found = append(found, series.Metric)
		}
	}
	return found, err
}

// awaitNone waits until look finds nothing wrong, and otherwise shows what it last found.
func (p *prometheusServer) awaitNone(what string, look func() []string) {
	p.t.Helper()
	var problems []string
	defer func() {
		if len(problems) > 0 {
			p.t.Log(strings.Join(problems, "\n"))
		}
	}()
	// Nothing changes between two scrapes, and asking without a pause would starve the servers.
	pace := time.NewTicker(250 * time.Millisecond)
	defer pace.Stop()
	testkit.Eventually(p.t, what, func() bool {
		<-pace.C
		problems = look()
		return len(problems) == 0
	})
}

func (p *prometheusServer) awaitData(exprs ...string) {
	p.t.Helper()
	p.awaitNone("each query has data", func() (problems []string) {
		for _, expr := range exprs {
			if found, err := p.query(expr); len(found) == 0 {
				problems = append(problems, fmt.Sprintf("%s gives nothing: %v", expr, err))
			}
		}
		return problems
	})
}

var promqlToken = regexp.MustCompile(`"[^"]*"|\[[^]]*\]|\b(?:by|without|on|ignoring|group_left|group_right) *\([^)]*\)|\b([A-Za-z_]\w*)( *\(|\{[^}]*\})?`)

// selectorsOf gives each metric that an expression reads, with its matchers.
func selectorsOf(expr string) (selectors []string) {
	keywords := []string{"", "sum", "min", "max", "avg", "count", "and", "or", "unless", "bool", "offset"}
	for _, match := range promqlToken.FindAllStringSubmatch(expr, -1) {
		if !slices.Contains(keywords, match[1]) && !strings.HasSuffix(match[2], "(") {
			selectors = append(selectors, match[0])
		}
	}
	return selectors
}
