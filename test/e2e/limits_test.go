//go:build linux

package e2e

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"golang.org/x/sys/unix"

	"github.com/varve-io/varve/internal/certs"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/testkit"
)

const (
	// The kernel refuses the server more than mostDataBytes of writable memory, touched or not.
	mostDataBytes, mostResidentBytes = 1536 << 20, 512 << 20
	limitedConnections               = 40
)

// limited takes TLS and tokens, and anybody else as its superuser, so that one server shows every limit.
type limited struct {
	*server
	keys *keys
}

// TestLimits goes past the limits of docs/limits.md on a server whose memory is capped, while a client loses nothing.
func TestLimits(t *testing.T) {
	secured := startSecured(t, "--allow-plaintext", "--auth-anonymous-role", "admin", "--memory-budget", "64MiB", "--keep-alive", "9s",
		"--max-connections", strconv.Itoa(limitedConnections))
	pid := secured.running.Process.Pid
	if !*raceDetector {
		testkit.Must(t, unix.Prlimit(pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: mostDataBytes, Max: mostDataBytes}, nil))
	}
	s := limited{secured.server, secured.keys}
	finishHandshakes, bystander := s.stallHandshakes(), s.startBystander()
	for _, limit := range []struct {
		name  string
		check func(limited)
	}{
		{"Pulsar frames", limited.pulsarFrames}, {"Pulsar messages", limited.pulsarMessages}, {"Pulsar requests", limited.pulsarRequests},
		{"gRPC requests", limited.grpcRequests}, {"gRPC strangers", limited.grpcStrangers}, {"gRPC memory", limited.grpcMemory},
		{"HTTP requests", limited.httpRequests}, {"schemas", limited.schemas}, {"connections", limited.connections},
	} {
		t.Run(limit.name, func(t *testing.T) {
			process, server := *s.process, *s.server
			process.t, server.process = t, &process
			limit.check(limited{&server, s.keys})
			bystander.awaitProgress(t)
		})
	}
	bystander.finish(t)
	finishHandshakes()

	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	testkit.Must(t, err)
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var peakKiB int
	_, err = fmt.Sscan(line, &peakKiB)
	testkit.Must(t, err)
	if t.Logf("the server's peak was %d MiB", peakKiB>>10); peakKiB<<10 > mostResidentBytes && !*raceDetector {
		t.Errorf("that is over %d MiB", mostResidentBytes>>20)
	}
}

// bystander is a stock client that publishes and consumes in turn, until it is stopped or anything is amiss.
type bystander struct {
	rounds  atomic.Int64
	stop    context.CancelFunc
	outcome chan error
}

func (s limited) startBystander() *bystander {
	client := s.client()
	consumer := client.Consumer(pulsar.ConsumerOptions{Topic: "bystander", SubscriptionName: "s", AckWithResponse: true})
	producer := client.Producer(pulsar.ProducerOptions{Topic: "bystander", DisableBatching: true})
	ctx, stop := context.WithCancel(s.t.Context())
	b := &bystander{stop: stop, outcome: make(chan error, 1)}
	round := func() error {
		want := fmt.Sprint(b.rounds.Load())
		if _, err := producer.Send(s.t.Context(), &pulsar.ProducerMessage{Payload: []byte(want)}); err != nil {
			return err
		}
		got, err := consumer.Receive(s.t.Context())
		if err != nil {
			return err
		} else if string(got.Payload()) != want {
			return fmt.Errorf("message %s came in place of %s", got.Payload(), want)
		}
		return consumer.Ack(got)
	}
	go func() {
		var err error
		// The pace leaves the processor to the other tests.
		for pace := time.Tick(10 * time.Millisecond); err == nil && ctx.Err() == nil; <-pace {
			if err = round(); err == nil {
				b.rounds.Add(1)
			}
		}
		b.outcome <- err
	}()
	return b
}

func (b *bystander) awaitProgress(t *testing.T) {
	before := b.rounds.Load()
	testkit.Eventually(t, "the bystander goes on", func() bool { return b.rounds.Load() > before+1 || len(b.outcome) > 0 })
}

func (b *bystander) finish(t *testing.T) {
	b.stop()
	testkit.Must(t, testkit.Receive(t, "the bystander to stop", b.outcome))
}

func (s limited) dialAndSay(address, first string) net.Conn {
	socket, err := net.Dial("tcp", address)
	testkit.Must(s.t, err)
	return s.say(socket, first)
}

func (s limited) dialAsMemberAndSay(address, first string) net.Conn {
	config, err := certs.LoadClient(s.keys.memberCA, s.keys.member.cert, s.keys.member.key)
	testkit.Must(s.t, err)
	socket, err := (&tls.Dialer{Config: config}).DialContext(testkit.Context(s.t), "tcp", address)
	testkit.Must(s.t, err)
	return s.say(socket, first)
}

func (s limited) say(socket net.Conn, first string) net.Conn {
	s.t.Cleanup(func() { _ = socket.Close() })
	testkit.Must(s.t, socket.SetDeadline(time.Now().Add(testkit.Patience)))
	_, err := io.WriteString(socket, first)
	testkit.Must(s.t, err)
	return socket
}

// rest is all that the server says before it hangs up.
func (s limited) rest(socket net.Conn) string {
	s.t.Helper()
	said, err := io.ReadAll(socket)
	testkit.Must(s.t, err)
	return string(said)
}

// stallHandshakes begins one of each kind. Their time runs out while the other limits are tried.
func (s limited) stallHandshakes() (awaitClosed func()) {
	const clientHello = "\x16\x03\x01\x02\x00"
	stalled := []net.Conn{
		s.dialAndSay(s.pulsar, "\x00"), s.dialAndSay(s.grpc, "PRI"), s.dialAndSay(s.http, "GET / HTTP/1.1\r\n"),
		s.dialAndSay(s.pulsar, clientHello), s.dialAndSay(s.grpc, clientHello), s.dialAndSay(s.http, clientHello),
	}
	return func() {
		for _, socket := range stalled {
			testkit.Must(s.t, socket.SetDeadline(time.Now().Add(testkit.Patience)))
			s.rest(socket)
		}
		s.log.Await(s.t, "it sent no CONNECT for 9s")
		s.log.Await(s.t, "it was not finished in 10s")
	}
}

func (s limited) connections() {
	const reason = "connections, which is its max-connections"
	// Each port is filled until it refuses, since other connections come and go.
	type dialer func(address, first string) net.Conn
	fill := func(port string, sparesMembers bool, try func(dialer) (socket net.Conn, refusal string)) {
		for range limitedConnections + 1 {
			socket, refusal := try(s.dialAndSay)
			defer socket.Close() //nolint:errcheck // It is only read.
			if refusal != "" {
				wantParts(s.t, refusal, fmt.Sprint(limitedConnections, " ", port, " ", reason))
				if sparesMembers {
					_, refusal = try(s.dialAsMemberAndSay)
					wantSame(s.t, refusal, "")
				}
				return
			}
		}
		s.t.Errorf("the %s port refused nobody", port)
	}
	fill("Pulsar", false, func(dialer) (net.Conn, string) {
		r := s.dial()
		r.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_CONNECT.Enum(), Connect: &pulsarpb.Connect{ClientVersion: new("raw"), ProtocolVersion: new(int32(20))}})
		return r.socket, r.reply().GetFailure().GetReason()
	})
	fill("gRPC", true, func(dial dialer) (net.Conn, string) {
		socket, head := dial(s.grpc, http2Preface), make([]byte, 9)
		_, err := io.ReadFull(socket, head)
		if testkit.Must(s.t, err); head[2] > 0 { // A server that will serve has settings.
			return socket, ""
		}
		return socket, s.rest(socket)
	})
	fill("HTTP", true, func(dial dialer) (net.Conn, string) {
		socket := dial(s.http, "GET /admin/v2/clusters HTTP/1.1\r\nHost: localhost\r\n\r\n")
		response, err := http.ReadResponse(bufio.NewReader(socket), nil)
		testkit.Must(s.t, err)
		body, err := io.ReadAll(response.Body)
		if testkit.Must(s.t, errors.Join(err, response.Body.Close())); response.StatusCode == http.StatusOK {
			return socket, ""
		}
		wantSame(s.t, response.StatusCode, http.StatusTooManyRequests)
		return socket, string(body)
	})
}
