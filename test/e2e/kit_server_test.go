package e2e

import (
	"regexp"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

// server is a standalone server or a broker. It keeps its Pulsar address when it is restarted.
type server struct {
	*process
	dir                string
	pulsar, http, grpc string
	suggestion         string // The line that the banner says to try.
}

var bannerPattern = regexp.MustCompile(`Pulsar +pulsar://(\S+)\s+HTTP +http://(\S+)\s+gRPC +(\S+)\n[^$]*Try it:\s+(.*)\n`)

func startServer(t *testing.T, flags ...string) *server {
	inParallel(t)
	return startAnother(t, flags...)
}

func startAnother(t *testing.T, flags ...string) *server {
	s := newServer(t, flags...)
	s.start()
	return s
}

func newServer(t *testing.T, flags ...string) *server {
	s := &server{dir: t.TempDir(), pulsar: freeAddress(t)}
	s.process = newProcess(t, func() []string {
		return append([]string{"standalone", "--data-dir", s.dir, "--pulsar-addr", s.pulsar, "--http-addr", anyPort, "--grpc-addr", anyPort}, flags...)
	})
	return s
}

func (s *server) start() {
	s.t.Helper()
	s.launch()
	banner := s.awaitBanner(bannerPattern)
	s.pulsar, s.http, s.grpc, s.suggestion = banner[1], banner[2], banner[3], banner[4]
}

func (s *server) killAndRestart() {
	s.kill()
	s.start()
}

func (s *server) url() string { return "pulsar://" + s.pulsar }

func (s *server) client() pulsartest.Client {
	return pulsartest.Connect(s.t, pulsar.ClientOptions{URL: s.url()})
}
