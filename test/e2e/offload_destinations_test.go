package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
	"github.com/varve-io/varve/internal/testkit/s3test"
)

func TestOffloadToADirectoryWaitsWhileThatIsNotMounted(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "mount")
	s := startServer(t, "--offload-url", "file://"+dir, "--sweep-every", "100ms")
	s.cli(lines(0, 3), "produce", "t")
	s.tryCLI("", "topic", "offload", "t")
	testkit.Must(t, errors.Join(os.Rename(dir, dir+"ed"), os.Mkdir(dir, 0o700)))
	s.killAndRestart()
	s.cli("", "policy", "set", "t", "offload-lag", "0")
	s.awaitStats("t", "is not mounted")

	// Only an empty directory can be removed.
	testkit.Must(t, errors.Join(os.Remove(dir), os.Rename(dir+"ed", dir)))
	s.offloadAll("t")
	wantText(t, s.cli("", "consume", "t", "--from", "earliest", "--exit-at-end"), lines(0, 3))
}

func TestOffloadDestinationThatFailsHoldsUpNoOther(t *testing.T) {
	for name, fault := range map[string]s3test.Fault{"hung": s3test.Hung, "forbidden": s3test.Answering(http.StatusForbidden, "AccessDenied")} {
		t.Run(name, func(t *testing.T) {
			place := s3test.New(t)
			s := startServer(t, append(storeFlags(place), "--offload-allow", place.URL()+"/unwell", "--offload-lag", "0", "--sweep-every", "100ms", "--topic-idle-after", "100ms")...)
			place.Fail(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
				if strings.Contains(r.URL.String(), "unwell") {
					fault(w, r, server)
				} else {
					server.ServeHTTP(w, r)
				}
			})
			client := s.client()
			for n := range 12 {
				producer := client.Producer(unbatched(fmt.Sprint(n)))
				pulsartest.Publish(t, producer, "a")
				producer.Close()
			}
			s.awaitMetric("varve_topics", 0)
			s.setPolicy(ofNamespace, "offload-to", place.URL()+"/unwell")
			s.setPolicy("persistent/public/default/0", "offload-to", place.URL())
			for n := 1; n < 12; n++ {
				s.wantExchanges([]exchange{done("PUT", fmt.Sprintf("/admin/v2/persistent/public/default/%d/offload", n), `{"ledgerId":1000000,"entryId":0}`)})
			}
			s.setPolicy("persistent/public/default/0", "offload-size", "0")
			s.awaitMetric("varve_offload_verified_ledgers_total", 1)
			if name == "hung" {
				wantSame(t, s.metric(`varve_offload_failures_total{operation="put"}`), 0)
				return
			}
			s.setPolicy(ofNamespace, "offload-to", "none")
			s.awaitMetric("varve_offload_verified_ledgers_total", 12)
		})
	}
}

func TestOffloadGoesOnlyWhereTheOperatorAllows(t *testing.T) {
	dir := t.TempDir()
	s, place := startOffloading(t, "--offload-allow", "file://"+dir)
	wantRefusals(t, s.tryCLI, 1,
		[2]string{"policy set public/default offload-to s3://elsewhere", "not within the broker's --offload-url or --offload-allow"},
		[2]string{"policy set public/default offload-to file://" + dir + "/../x", "a .."})
	wantRefusals(t, s.tryCLI, 3, [2]string{"topic offload absent", "does not exist"})
	s.wantExchanges([]exchange{
		{"POST", namespaceRoute + "/offloadPolicies", `{"s3ManagedLedgerOffloadBucket":"elsewhere"}`, 412, "not within"},
		{"POST", namespaceRoute + "/offloadPolicies", `{"s3ManagedLedgerOffloadServiceEndpoint":"http://127.0.0.1:1"}`, 412, "another endpoint"},
		{"POST", namespaceRoute + "/offloadPolicies", `{"managedLedgerOffloadDriver":"azureblob"}`, 412, "managedLedgerOffloadDriver"},
		{"POST", namespaceRoute + "/offloadPolicies", `{"managedLedgerOffloadThresholdInBytes":"x"}`, 412, "managedLedgerOffloadThresholdInBytes"},
	})
	for i, to := range []string{"none", place.URL() + "/acme", "file://" + dir + "/acme"} {
		s.cli("", "policy", "set", "public/default", "offload-to", to)
		s.cli(lines(i, i+1), "produce", "t")
		s.offloadAll("t")
	}
	if files, _ := filepath.Glob(dir + "/acme/*/public/default/t/*.ledger"); len(files) != 1 || len(place.Keys()) != 2 || !strings.HasPrefix(place.Keys()[0], "acme/") {
		t.Fatalf("the objects are %v and %v", place.Keys(), files)
	}
	wantText(t, s.cli("", "consume", "t", "--from", "earliest", "--exit-at-end"), lines(0, 3))
}

func TestOffloadSettingsThatAreWrongAreReportedAtStart(t *testing.T) {
	place := s3test.New(t)
	start := func(flags ...string) outcome {
		result := run(t, command(t, append([]string{"standalone", "--data-dir", t.TempDir(), "--pulsar-addr", anyPort, "--http-addr", anyPort, "--grpc-addr", anyPort}, flags...)...), "")
		result.stderr = result.stderr[max(strings.LastIndex(result.stderr, "varve: "), 0):]
		return result
	}
	start("--offload-url", "s3://absent", "--offload-endpoint", place.Endpoint).wantRefusal(t, "has no bucket absent")
	start("--offload-url", "history").wantRefusal(t, "--offload-url", "s3://BUCKET/PREFIX")
	start("--offload-url", "file:///dev/null/x").wantRefusal(t, "not a directory")
	start("--offload-url", place.URL(), "--offload-endpoint", "127.0.0.1:1").wantRefusal(t, "--offload-endpoint", "http://")
	keyless := command(t, append([]string{"offload", "inspect"}, storeFlags(place)...)...)
	keyless.Env = append(keyless.Env, "AWS_SECRET_ACCESS_KEY=")
	run(t, keyless, "").wantRefusal(t, "AWS_SECRET_ACCESS_KEY", "--offload-instance-role")

	s := startServer(t)
	start("--offload-url", place.URL(), "--offload-endpoint", "http://"+s.http).wantRefusal(t, "check the endpoint")
	s.cli("a\n", "produce", "t")
	s.tryCLI("", "topic", "offload", "t").wantRefusal(t, "no --offload-url")
}
