package geo

import (
	"bytes"
	"context"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
	"github.com/varve-io/varve/internal/testkit/frugal"
)

// recorded is a broker that says what it has to say, and never reads.
type recorded struct {
	net.Conn
	said io.Reader
}

func (r recorded) Read(into []byte) (int, error) { return r.said.Read(into) }
func (recorded) Write(data []byte) (int, error)  { return len(data), nil }
func (recorded) SetDeadline(time.Time) error     { return nil }
func (recorded) Close() error                    { return nil }

type tally struct{ confirmed, broken int }

func (c *tally) events() topic.WireEvents {
	return topic.WireEvents{Confirmed: func() { c.confirmed++ }, Broken: func(error) { c.broken++ }, Resume: func() {}}
}

func connHearing(t *testing.T, said []byte) *conn {
	r := newRemote(t.Context(), &Config{Cluster: "a"}, "b", 1, endpoint{credentials: credentials{method: "token", secret: strings.Repeat("s", 100)}})
	return newConn(r, route{}, recorded{said: bytes.NewReader(said)})
}

func (c *conn) handleAll() {
	for c.ctx.Err() == nil {
		if command, err := c.next(); err != nil || c.handle(command) != nil {
			return
		}
	}
}

func FuzzAnswers(f *testing.F) {
	one, said := new(uint64(1)), []byte(nil)
	for _, command := range []*pulsarpb.Command{
		{Kind: pulsarpb.Kind_KIND_CONNECTED.Enum(), Connected: &pulsarpb.Connected{ServerVersion: new("v"), Cluster: new("b"), MaxMessageBytes: new(int32(1000))}},
		{Kind: pulsarpb.Kind_KIND_SEND_RECEIPT.Enum(), SendReceipt: &pulsarpb.SendReceipt{Producer: one, Sequence: one}},
		{Kind: pulsarpb.Kind_KIND_PING.Enum(), Ping: &pulsarpb.Empty{}},
		{Kind: pulsarpb.Kind_KIND_LOOKUP_REPLY.Enum(), LookupReply: &pulsarpb.LookupReply{Request: one, Url: new("pulsar://b:6650")}},
		{Kind: pulsarpb.Kind_KIND_CLOSE_PRODUCER.Enum(), CloseProducer: &pulsarpb.CloseProducer{Producer: one, Request: one}},
		{Kind: pulsarpb.Kind_KIND_FAILURE.Enum(), Failure: &pulsarpb.Failure{Request: one, Code: pulsarpb.Code_CODE_AUTHENTICATION.Enum(), Reason: new("no")}},
	} {
		said = pulsarwire.AppendCommand(said, command, 0)
		f.Add(slices.Clone(said))
	}
	f.Fuzz(func(t *testing.T, said []byte) {
		var told tally
		c, answers := connHearing(t, said), 0
		c.wires[1] = &wire{conn: c, id: 1, events: told.events(), unconfirmed: []sent{{at: entry.Position{Sequence: 1}}, {at: entry.Position{Sequence: 2}}}}
		c.asked[1] = func(*pulsarpb.Command, error) { answers++ }
		// A frame is allocated as its size says.
		frugal.Check(t, len(said), pulsarwire.MaxFrameBytes, func() {
			if c.handshake() == nil {
				c.handleAll()
			}
		})
		if answers > 1 || told.broken > 1 || told.confirmed > 2 {
			t.Fatalf("one request has had %d answers, and a wire with two messages has had %+v", answers, told)
		}
	})
}

func TestABrokerThatAsksWithoutReadingIsDropped(t *testing.T) {
	challenge := pulsarwire.AppendCommand(nil, &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_AUTH_CHALLENGE.Enum(), AuthChallenge: &pulsarpb.AuthExchange{}}, 0)
	c := connHearing(t, bytes.Repeat(challenge, maxQueuedBytes/100))
	if c.handleAll(); c.ctx.Err() == nil || c.queueBytes > maxQueuedBytes {
		t.Fatalf("%d bytes are queued, and the connection's end is %v", c.queueBytes, context.Cause(c.ctx))
	}
}

func FuzzEndpoint(f *testing.F) {
	f.Add("pulsar://a:1,b,[::1]:2", "org.apache.pulsar.client.impl.auth.AuthenticationToken", "file:///token")
	f.Add("1,b]", "", "")
	f.Add("pulsar+ssl://a", "tls", "tlsCertFile:/c,tlsKeyFile:/k")
	f.Add("http://a/\x1b", "basic", "{\"userId\":\"u\",\"password\":\"p\"}")
	f.Fuzz(func(t *testing.T, text, plugin, parameters string) {
		frugal.Check(t, len(text)+len(plugin)+len(parameters), 0, func() {
			for _, address := range addressesOf(text, "6650") {
				if host, port, err := net.SplitHostPort(address); err != nil || host == "" || port == "" {
					t.Fatalf("%q gives the address %q: %v", text, address, err)
				}
			}
			if c, err := credentialsOf(plugin, parameters); err == nil && c.method == "token" && c.secret+c.tokenFile == "" {
				t.Fatal("it would send an empty token")
			}
			// A byte that is not UTF-8 becomes three.
			if line := printable(text); len(line) > 3*maxReasonBytes+3 || strings.ContainsFunc(line, unicode.IsControl) {
				t.Fatalf("it would log %q", line)
			}
		})
	})
}
