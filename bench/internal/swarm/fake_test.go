package swarm

import (
	"net"
	"sync"
	"testing"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
)

// fakeBroker keeps entries in memory, and delivers them at a consumer's first FLOW.
type fakeBroker struct {
	url string

	mu     sync.Mutex
	topics map[string][][]byte
	// redirectTo, if set, answers every lookup.
	redirectTo string
	// refusals answer the next attempts to open a producer.
	refusals []pulsarpb.Code
	// hangUpAt is the send, counted from one, that is stored and then cut off from its receipt.
	hangUpAt, sends int
	receiptOffset   uint64
}

func startFake(t *testing.T) *fakeBroker {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	b := &fakeBroker{url: "pulsar://" + listener.Addr().String(), topics: map[string][][]byte{}}
	go func() {
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			go b.serve(socket)
		}
	}()
	return b
}

func (b *fakeBroker) change(edit func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	edit()
}

func (b *fakeBroker) serve(socket net.Conn) {
	defer func() { _ = socket.Close() }()
	frames, topicOf := pulsarwire.NewReader(socket), map[uint64]string{}
	for goesOn := true; goesOn; {
		sizes, err := frames.Next(pulsarwire.MaxFrameBytes)
		if err != nil {
			return
		}
		command, err := frames.Command(sizes)
		payload := make([]byte, sizes.Payload)
		if err != nil || frames.Payload(payload) != nil {
			return
		}
		var reply []byte
		b.change(func() { reply, goesOn = b.answer(command, payload, topicOf) })
		_, _ = socket.Write(reply)
	}
}

func (b *fakeBroker) answer(c *pulsarpb.Command, payload []byte, topicOf map[uint64]string) (frames []byte, goesOn bool) {
	var reply pulsarpb.Command
	switch {
	case c.Connect != nil:
		reply.Kind, reply.Connected = pulsarpb.Kind_KIND_CONNECTED.Enum(), &pulsarpb.Connected{ServerVersion: new("fake")}
	case c.Lookup != nil:
		reply.Kind, reply.LookupReply = pulsarpb.Kind_KIND_LOOKUP_REPLY.Enum(), &pulsarpb.LookupReply{Request: c.Lookup.Request, Url: &b.url, Outcome: pulsarpb.LookupReply_CONNECT.Enum()}
		if b.redirectTo != "" {
			reply.LookupReply.Url, reply.LookupReply.Outcome = &b.redirectTo, pulsarpb.LookupReply_REDIRECT.Enum()
		}
	case c.OpenProducer != nil && len(b.refusals) > 0:
		reply.Kind, reply.Failure = pulsarpb.Kind_KIND_FAILURE.Enum(), &pulsarpb.Failure{Request: c.OpenProducer.Request, Code: &b.refusals[0], Reason: new("no")}
		b.refusals = b.refusals[1:]
	case c.OpenProducer != nil:
		topicOf[c.OpenProducer.GetProducer()] = c.OpenProducer.GetTopic()
		reply.Kind, reply.ProducerOpened = pulsarpb.Kind_KIND_PRODUCER_OPENED.Enum(), &pulsarpb.ProducerOpened{Request: c.OpenProducer.Request, Name: new("p")}
	case c.Subscribe != nil:
		topicOf[c.Subscribe.GetConsumer()] = c.Subscribe.GetTopic()
		reply.Kind, reply.Success = pulsarpb.Kind_KIND_SUCCESS.Enum(), &pulsarpb.Success{Request: c.Subscribe.Request}
	case c.Send != nil:
		topic := topicOf[c.Send.GetProducer()]
		if b.topics[topic], b.sends = append(b.topics[topic], payload), b.sends+1; b.sends == b.hangUpAt {
			return nil, false
		}
		return pulsarwire.AppendReceipt(nil, pulsarwire.Receipt{Producer: c.Send.GetProducer(), Sequence: c.Send.GetSequence() + b.receiptOffset}), true
	case c.Flow != nil:
		for i, stored := range b.topics[topicOf[c.Flow.GetConsumer()]] {
			delivery := pulsarwire.Delivery{Consumer: c.Flow.GetConsumer(), ID: entry.ID{Entry: int64(i)}, Partition: -1}
			frames = append(pulsarwire.AppendDelivery(frames, delivery, len(stored)), stored...)
		}
		delete(topicOf, c.Flow.GetConsumer())
		return frames, true
	default:
		return nil, true
	}
	return pulsarwire.AppendCommand(nil, &reply, 0), true
}
