//go:build stack

package stack

import (
	"encoding/json"
	"net/url"
	"os"
	"strings"

	"github.com/varve-io/varve/internal/testkit"
)

// prometheusUser owns /prometheus in the makers' image.
const prometheusUser = 65534

func (p *project) prometheusStandIn() string { return p.image + "-prometheus" }

// wantMonitored starts the profile's Prometheus beside a cluster that has a topic loaded. Grafana has no stand-in, so only its mounts are checked.
func (p *project) wantMonitored(prometheus string) {
	t := p.t
	var config struct {
		Services map[string]struct{ Volumes []struct{ Source string } }
	}
	testkit.Must(t, json.Unmarshal([]byte(p.compose("--profile", "monitoring", "config", "--format", "json")), &config))
	mounts := config.Services["grafana"].Volumes
	if len(mounts) == 0 {
		t.Error("Grafana is given no files")
	}
	for _, mount := range mounts {
		_, err := os.Stat(mount.Source)
		testkit.Must(t, err)
	}

	p.importProgram(p.prometheusStandIn(), "bin/prometheus", prometheus, "prometheus/", prometheusUser)
	p.compose("up", "--detach", "prometheus")
	api := "http://" + p.compose("port", "prometheus", "9090") + "/api/v1/"
	for what, wanted := range map[string]struct{ path, part string }{
		"the rules are loaded":          {"rules", "VarveBacklogOld"},
		"all five servers are scraped":  {"query?query=" + url.QueryEscape(`sum(up{job="varve"}) == 5`), `"5"`},
		"the series of topics are seen": {"query?query=pulsar_storage_size", "persistent://public/default/" + topic},
	} {
		testkit.Eventually(t, what, func() bool {
			reply, _ := p.get(api + wanted.path) // It refuses connections until it has started.
			return strings.Contains(reply, wanted.part)
		})
	}
}
