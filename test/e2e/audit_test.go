package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/testkit"
)

func TestAuditLogHasChangesAndRefusalsAndNoSecret(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit")
	s := startTenants(t, "--audit-log", path, "--log-level", "debug")
	boss, forged := s.keys.token("boss"), newKeys(t).token("admin")
	s.as(boss, done("POST", acmeNamespace+"/messageTTL", "77"), exchange{"DELETE", "/admin/v2/namespaces/other/ns", "", 403, ""},
		exchange{"POST", acmeNamespace + "/offloadPolicies", `{"s3ManagedLedgerOffloadCredentialSecret":"hunter2"}`, 412, "credential"})
	s.as(s.adminToken, done("PUT", "/admin/v2/clusters/far", `{"authenticationParameters":"token:hunter2"}`),
		exchange{"POST", "/admin/v2/brokers/configuration/password/hunter2", "", 412, ""},
		done("PUT", "/admin/v2/namespaces/acme/new", ` {"properties":{"a":"hunter2"}, "auth_policies":{"namespace_auth":{"spy":["consume"]}}}`))
	s.as(forged, exchange{"GET", acmeNamespace, "", 401, ""})
	r := s.dial()
	r.send(connectCommand(forged))
	r.expect(pulsarpb.Kind_KIND_FAILURE)

	text := surely(os.ReadFile(path))(t)
	var lines []string
	for line := range strings.Lines(string(text)) {
		var record struct {
			Event, Role, Client, Path, Body string
			Time                            time.Time
		}
		testkit.Must(t, json.Unmarshal([]byte(line), &record))
		lines = append(lines, fmt.Sprint(record.Event, " ", record.Role, " ", record.Path, " ", record.Body))
	}
	wantSame(t, lines[5:], []string{
		"change boss " + acmeNamespace + "/messageTTL 77", "forbidden boss  ", "change boss " + acmeNamespace + "/offloadPolicies ",
		"change admin /admin/v2/clusters/far ", "change admin /admin/v2/brokers/configuration/password/... ",
		`change admin /admin/v2/namespaces/acme/new {"auth_policies":{"namespace_auth":{"spy":["consume"]}}}`, "unauthenticated   ", "unauthenticated   ",
	})
	for _, secret := range []string{"hunter2", boss, forged, s.adminToken} {
		if strings.Contains(string(text)+s.log.String(), secret[len(secret)-7:]) {
			t.Fatalf("%s is in a log", secret)
		}
	}
}

func TestTheAuditLogIsPrivateAndKept(t *testing.T) {
	fresh, kept := filepath.Join(t.TempDir(), "audit"), testkit.WriteFile(t, []byte("{}\n"))
	s := startServer(t, "--audit-log", fresh)
	s.stop()
	args := append(s.args(), "--audit-log", kept)
	s.args = func() []string { return args }
	s.start()
	wantPrivate(t, fresh)
	content, err := os.ReadFile(kept)
	testkit.Must(t, err)
	wantSame(t, strings.HasPrefix(string(content), "{}\n"), true)
}
