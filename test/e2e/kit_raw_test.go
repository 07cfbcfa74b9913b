package e2e

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
	"github.com/varve-io/varve/internal/testkit"
)

// raw is a connection that sends whatever frames a test builds.
type raw struct {
	t      *testing.T
	socket *net.TCPConn
	reader *pulsarwire.Reader
}

func (s *server) dial() *raw {
	socket, err := net.Dial("tcp", s.pulsar)
	testkit.Must(s.t, err)
	s.t.Cleanup(func() { _ = socket.Close() })
	testkit.Must(s.t, socket.SetDeadline(time.Now().Add(testkit.Patience)))
	return &raw{t: s.t, socket: socket.(*net.TCPConn), reader: pulsarwire.NewReader(socket)}
}

func (s *server) connected() *raw {
	r := s.dial()
	r.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_CONNECT.Enum(), Connect: &pulsarpb.Connect{ClientVersion: new("raw"), ProtocolVersion: new(int32(21))}})
	if version := r.expect(pulsarpb.Kind_KIND_CONNECTED).Connected.GetProtocolVersion(); version != 20 {
		s.t.Fatalf("the server chose protocol version %d", version)
	}
	return r
}

func (r *raw) write(data []byte) {
	r.t.Helper()
	_, err := r.socket.Write(data)
	testkit.Must(r.t, err)
}

func (r *raw) send(command *pulsarpb.Command) {
	r.t.Helper()
	r.write(pulsarwire.AppendCommand(nil, command, 0))
}

var ping = &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_PING.Enum(), Ping: &pulsarpb.Empty{}}

// expect returns a command that is valid until the next one is read.
func (r *raw) expect(kind pulsarpb.Kind) *pulsarpb.Command {
	r.t.Helper()
	sizes, err := r.reader.Next(pulsarwire.MaxFrameBytes)
	testkit.Must(r.t, err)
	command, err := r.reader.Command(sizes)
	testkit.Must(r.t, errors.Join(err, r.reader.Skip(sizes.Payload)))
	if command.GetKind() != kind {
		r.t.Fatalf("got %v; want %v", command, kind)
	}
	return command
}

func (r *raw) expectClosed() {
	r.t.Helper()
	if _, err := r.reader.Next(pulsarwire.MaxFrameBytes); !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) {
		r.t.Fatalf("the connection is not closed: %v", err)
	}
}

func (r *raw) openProducer(topic, name string) *raw {
	r.t.Helper()
	r.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_OPEN_PRODUCER.Enum(), OpenProducer: &pulsarpb.OpenProducer{
		Topic: &topic, Name: &name, Producer: new(uint64(1)), Request: new(uint64(1)),
	}})
	r.expect(pulsarpb.Kind_KIND_PRODUCER_OPENED)
	return r
}

func subscribeCommand(topic string, kind pulsarpb.Subscribe_Type) *pulsarpb.Command {
	return &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_SUBSCRIBE.Enum(), Subscribe: &pulsarpb.Subscribe{
		Topic: &topic, Subscription: new("s"), Type: &kind, Consumer: new(uint64(1)), Request: new(uint64(1)), Start: pulsarpb.Subscribe_EARLIEST.Enum(),
	}}
}

func (r *raw) subscribe(topic string, kind pulsarpb.Subscribe_Type) *raw {
	r.t.Helper()
	r.send(subscribeCommand(topic, kind))
	r.expect(pulsarpb.Kind_KIND_SUCCESS)
	return r
}

func (r *raw) flow(permits uint32) {
	r.t.Helper()
	r.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_FLOW.Enum(), Flow: &pulsarpb.Flow{Consumer: new(uint64(1)), Permits: &permits}})
}

// ack returns the server's reason for refusing, if it does. Its reply also shows
// that the topic has sent all that it was going to.
func (r *raw) ack(ack *pulsarpb.Ack) (reason string) {
	r.t.Helper()
	ack.Consumer, ack.Request, ack.Scope = new(uint64(1)), new(uint64(0)), ack.GetScope().Enum()
	r.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_ACK.Enum(), Ack: ack})
	return r.expect(pulsarpb.Kind_KIND_ACK_REPLY).AckReply.GetReason()
}

// leastMetadata is a producer name, a sequence id and a publish time.
const leastMetadata = "\x0a\x01p\x10\x00\x18\x01"

func payloadOf(metadata, body string) []byte {
	payload := binary.BigEndian.AppendUint32(make([]byte, batch.ChecksumBytes), uint32(len(metadata)))
	payload = append(append(payload, metadata...), body...)
	batch.AddChecksum(payload)
	return payload
}

func sendFrame(sequence uint64, payload []byte) []byte {
	return append(pulsarwire.AppendCommand(nil, &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_SEND.Enum(), Send: &pulsarpb.Send{
		Producer: new(uint64(1)), Sequence: &sequence,
	}}, len(payload)), payload...)
}

func connectCommand(token string) *pulsarpb.Command {
	return &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_CONNECT.Enum(), Connect: &pulsarpb.Connect{
		ClientVersion: new("raw"), ProtocolVersion: new(int32(20)), AuthMethod: new("token"), AuthData: []byte(token),
	}}
}

// outcome is the next command as text, or "closed".
func (r *raw) outcome() string {
	sizes, err := r.reader.Next(pulsarwire.MaxFrameBytes)
	if err != nil {
		return "closed"
	}
	command, err := r.reader.Command(sizes)
	testkit.Must(r.t, err)
	return command.String()
}

func (r *raw) askForAccess(name string, access pulsarpb.OpenProducer_Access, epoch *uint64) *raw {
	r.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_OPEN_PRODUCER.Enum(), OpenProducer: &pulsarpb.OpenProducer{
		Topic: new("t"), Name: &name, Producer: new(uint64(1)), Request: new(uint64(1)), Access: &access, TopicEpoch: epoch,
	}})
	return r
}

func (r *raw) wantOpened(ready bool, epoch uint64) *raw {
	r.t.Helper()
	if opened := r.expect(pulsarpb.Kind_KIND_PRODUCER_OPENED).ProducerOpened; opened.GetReady() != ready || opened.GetTopicEpoch() != epoch {
		r.t.Fatalf("the reply is %v; want ready: %v, at epoch %d", opened, ready, epoch)
	}
	return r
}

func (r *raw) wantFailure(code pulsarpb.Code) {
	r.t.Helper()
	if failure := r.expect(pulsarpb.Kind_KIND_FAILURE).Failure; failure.GetCode() != code {
		r.t.Fatalf("the reply is %v; want %v", failure, code)
	}
}
