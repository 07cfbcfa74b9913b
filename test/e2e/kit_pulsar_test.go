//go:build pulsar

package e2e

import (
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/testkit"
)

var pulsarJars = flag.String("pulsar-jars", "", "the directory of Apache Pulsar's jars")

const pulsarLogging = `rootLogger=WARN, out
appender.out.type=Console
appender.out.name=out
appender.out.layout.type=PatternLayout
appender.out.layout.alwaysWriteExceptions=false
appender.out.layout.pattern=%d{HH:mm:ss.SSS} %p %c{1} %.-400m%notEmpty{: %ex{short.message}}%n
`

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

// apachePulsar is a real standalone, named old.
type apachePulsar struct {
	*site
	token string
}

// startPulsar takes more lines for its configuration, and a superuser's token if those have it authenticate.
func startPulsar(t *testing.T, token string, settings ...string) *apachePulsar {
	java, err := exec.LookPath("java")
	testkit.Must(t, err)
	s := &server{dir: t.TempDir(), pulsar: freeAddress(t), http: freeAddress(t)}
	write := func(name, text string) string {
		path := filepath.Join(s.dir, name)
		testkit.Must(t, os.WriteFile(path, []byte(text), 0o600))
		return path
	}
	config := write("standalone.conf", strings.Join(append([]string{
		"clusterName=old", "brokerServicePort=" + portOf(s.pulsar), "webServicePort=" + portOf(s.http),
		"bindAddress=127.0.0.1", "advertisedAddress=127.0.0.1", "allowLoopback=true", "listeningInterface=lo",
		"managedLedgerDefaultEnsembleSize=1", "managedLedgerDefaultWriteQuorum=1", "managedLedgerDefaultAckQuorum=1",
		"defaultRetentionTimeInMinutes=-1", "defaultRetentionSizeInMB=-1", "diskUsageThreshold=0.999", "diskUsageWarnThreshold=0.999",
		// Its links would otherwise try again only after a minute.
		"brokerClient_maxBackoffIntervalNanos=1000000000",
	}, settings...), "\n"))
	args := []string{"-Xmx1g", "-XX:TieredStopAtLevel=1", "-Dlog4j.configurationFile=" + write("log4j2.properties", pulsarLogging)}
	for _, opened := range []string{"java.io", "java.nio", "java.util.zip", "sun.net", "jdk.internal.misc", "jdk.internal.platform"} {
		args = append(args, "--add-opens", "java.base/"+opened+"=ALL-UNNAMED")
	}
	args = append(args, "-cp", filepath.Join(*pulsarJars, "*"), "org.apache.pulsar.PulsarStandaloneStarter", "--config", config,
		"--no-functions-worker", "--no-stream-storage", "--metadata-dir", filepath.Join(s.dir, "metadata"), "--bookkeeper-dir", filepath.Join(s.dir, "bookie"))
	s.process = newProcess(t, func() []string { return args })
	s.program = java
	p := &apachePulsar{&site{s, "old", testkit.NewRelay(t, s.pulsar)}, token}
	p.start()
	return p
}

func (p *apachePulsar) start() {
	p.t.Helper()
	p.launch()
	output := p.stdout
	p.t.Cleanup(func() {
		if p.t.Failed() {
			text := output.String()
			p.t.Log(text[max(0, len(text)-4000):])
		}
	})
	for _, path := range []string{"clusters", "namespaces/pulsar/system", "brokers/ready"} {
		testkit.Eventually(p.t, "Pulsar answers for "+path, func() bool {
			if len(p.exited) > 0 {
				p.t.Fatal("Pulsar exited")
			}
			time.Sleep(100 * time.Millisecond) // Asking at full speed slows its start.
			return p.status("GET", "/admin/v2/"+path, "") == http.StatusOK
		})
	}
}

// status is zero if there is no answer.
func (p *apachePulsar) status(method, path, body string) int {
	request, err := http.NewRequestWithContext(p.t.Context(), method, "http://"+p.http+path, strings.NewReader(body))
	testkit.Must(p.t, err)
	request.Header.Set("Content-Type", "application/json")
	if p.token != "" {
		request.Header.Set("Authorization", "Bearer "+p.token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0
	}
	testkit.Must(p.t, response.Body.Close())
	return response.StatusCode
}

func (p *apachePulsar) change(method, path, body string) {
	p.t.Helper()
	wantSame(p.t, fmt.Sprint(path, " ", p.status(method, path, body)), path+" 204")
}
