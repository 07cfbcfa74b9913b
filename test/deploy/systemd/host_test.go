package systemd

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/test/deploy/internal/testkit/sandbox"
)

// userID stands for whichever systemd-sysusers gives.
const userID = 997

// readUnit returns a unit's keys, with those that all have in common.
func readUnit(t *testing.T, role string) map[string]string {
	keys := map[string]string{}
	for _, name := range []string{"varve-" + role + ".service", "varve-.service.d/10-common.conf"} {
		text, err := os.ReadFile(filepath.Join(source, name))
		testkit.Must(t, err)
		for line := range strings.Lines(string(text)) {
			if key, value, found := strings.Cut(strings.TrimSpace(line), "="); found && !strings.HasPrefix(key, "#") {
				keys[key] = value
			}
		}
	}
	return keys
}

// systemCalls expands a set of systemd's.
func systemCalls(t *testing.T, sets ...string) (calls []string) {
	var inner []string
	for line := range strings.Lines(sandbox.Run(t, append([]string{"systemd-analyze", "syscall-filter"}, sets...)...)) {
		switch name := strings.TrimSpace(line); {
		case !strings.HasPrefix(line, " ") || strings.HasPrefix(name, "#"):
		case strings.HasPrefix(name, "@"):
			inner = append(inner, name)
		default:
			calls = append(calls, name)
		}
	}
	if len(inner) > 0 {
		calls = append(calls, systemCalls(t, inner...)...)
	}
	return calls
}

// host runs units as containers that share its name and address, each confined as far as Docker can follow its unit.
type host struct {
	t          *testing.T
	name, root string
	address    netip.Addr
	// attach are the options of the next container, which after the first join that one.
	attach  []string
	network *sandbox.Network
}

// newHost has the sample settings and these files in /etc/varve, which the units' user may read and does not own.
func newHost(t *testing.T, network *sandbox.Network, name string, files map[string][]byte) *host {
	h := &host{t: t, name: name, root: t.TempDir(), network: network}
	h.address, h.attach = network.Attach()
	h.attach = append(h.attach, "--hostname", name)
	etc := filepath.Join(h.root, "etc/varve")
	testkit.Must(t, os.CopyFS(etc, os.DirFS(filepath.Join(source, "config"))))
	for file, content := range files {
		testkit.Must(t, os.WriteFile(filepath.Join(etc, file), content, 0o640))
		testkit.Must(t, os.Chown(filepath.Join(etc, file), 0, userID))
	}
	return h
}

type service struct {
	*sandbox.Container
	stopTimeout time.Duration
}

func (s service) stop() { s.Stop(s.stopTimeout) }

func (h *host) start(role string) service {
	t, unit := h.t, readUnit(h.t, role)
	profile, err := json.Marshal(map[string]any{
		"defaultAction": "SCMP_ACT_ERRNO",
		"syscalls":      []any{map[string]any{"action": "SCMP_ACT_ALLOW", "names": systemCalls(t, unit["SystemCallFilter"])}},
	})
	testkit.Must(t, err)
	options := append([]string{
		fmt.Sprintf("--user=%d:%[1]d", userID), "--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--security-opt=seccomp=" + testkit.WriteFile(t, profile),
		"--volume=" + h.root + "/etc/varve:/etc/varve:ro",
	}, h.attach...)
	for key, parent := range map[string]string{"StateDirectory": "/var/lib/", "LogsDirectory": "/var/log/"} {
		if dir := parent + unit[key]; unit[key] != "" {
			testkit.Must(t, os.MkdirAll(h.root+dir, 0o700))
			testkit.Must(t, os.Chown(h.root+dir, userID, userID))
			options = append(options, "--volume="+h.root+dir+":"+dir)
		}
	}
	stopTimeout, err := time.ParseDuration(unit["TimeoutStopSec"])
	testkit.Must(t, err)
	return service{sandbox.Start(t, h.name+"'s "+role, options, strings.Fields(unit["ExecStart"])), stopTimeout}
}

// startAll starts the first of the roles, and the rest beside it.
func (h *host) startAll(roles ...string) (services []service) {
	for _, role := range roles {
		services = append(services, h.start(role))
		h.attach = []string{"--network=container:" + services[0].ID, h.network.NameServer()}
	}
	return services
}
