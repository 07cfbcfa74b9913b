package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func TestBadFramesCloseOneConnectionAndSayWhy(t *testing.T) {
	s := startServer(t)
	bystander := s.connected()
	frameOf := func(command *pulsarpb.Command, payload string) string {
		return string(pulsarwire.AppendCommand(nil, command, len(payload))) + payload
	}
	frame := string(sendFrame(0, payloadOf(leastMetadata, "body")))
	for _, test := range []struct {
		open       func() *raw
		input, why string
	}{
		{s.dial, "GET / HTTP/1.1\r\n\r\n", "looks like HTTP"},
		{s.dial, "\x16\x03\x01\x02\x00", "looks like TLS"},
		{s.dial, "\x00\x10\x00\x00", "over the limit of 65536"},
		{s.dial, frameOf(ping, ""), "first command must be CONNECT"},
		{s.connected, "\xff\xff\xff\xff", "4294967295 bytes is over the limit"},
		{s.connected, "\x00\x00\x00\x00", "cannot hold a command"},
		{s.connected, "\x00\x00\x00\x08\x7f\xff\xff\xffabcd", "does not fit its frame"},
		{s.connected, "\x00\x00\x00\x07\x00\x00\x00\x03\xff\xff\xff", "cannot decode the command"},
		{s.connected, "\x00\x00\x00\x06\x00\x00\x00\x02\x08\x63", "unexpected command 99"},
		{s.connected, "\x00\x00\x00\x06\x00\x00\x00\x02\x08\x04", "SUBSCRIBE has no body"},
		{s.connected, frameOf(ping, "x"), "PING has a payload"},
		{s.connected, frame, "never opened"},
		{func() *raw { return s.connected().openProducer("t", "p") }, frame[:len(frame)-1], "truncated"},
	} {
		r := test.open()
		r.write([]byte(test.input))
		if test.why == "truncated" {
			testkit.Must(t, r.socket.CloseWrite())
		}
		r.expectClosed()
		s.log.Await(t, test.why)
	}
	bystander.send(ping)
	bystander.expect(pulsarpb.Kind_KIND_PONG)
	pulsartest.WantPayloads(t, s.client().ReadAll("t"))
	if held := s.metric(`varve_memory_used_bytes{use="writes"}`); held != 0 {
		t.Fatalf("%v bytes are still charged", held)
	}
}

func TestBadMessageGetsAnErrorAndNothingAfterItIsStored(t *testing.T) {
	s := startServer(t)
	flipped := payloadOf(leastMetadata, "bad")
	flipped[len(flipped)-1] ^= 1
	for why, test := range map[string]struct {
		payload []byte
		code    pulsarpb.Code
	}{
		"does not match its checksum": {flipped, pulsarpb.Code_CODE_CHECKSUM},
		"lacks its producer name":     {payloadOf("", "bad"), pulsarpb.Code_CODE_NOT_ALLOWED},
		"too short":                   {nil, pulsarpb.Code_CODE_NOT_ALLOWED},
		"the limit is 5242880":        {payloadOf(leastMetadata, strings.Repeat("x", pulsarwire.MaxFrameBytes-100)), pulsarpb.Code_CODE_NOT_ALLOWED},
	} {
		r := s.connected().openProducer(why, "p")
		frames := slices.Concat(sendFrame(0, payloadOf(leastMetadata, "before")), sendFrame(1, test.payload), sendFrame(2, payloadOf(leastMetadata, "after")))
		go func() { _, _ = r.socket.Write(frames) }()
		r.expect(pulsarpb.Kind_KIND_SEND_RECEIPT)
		if refusal := r.expect(pulsarpb.Kind_KIND_SEND_ERROR).SendError; refusal.GetSequence() != 1 || refusal.GetCode() != test.code {
			t.Fatalf("%s: the error is %v", why, refusal)
		}
		r.expectClosed()
		s.log.Await(t, why)
		pulsartest.WantPayloads(t, s.client().ReadAll(why), "before")
	}
}

func TestSilentClientIsPingedAndThenDropped(t *testing.T) {
	s := startServer(t, "--keep-alive", "1s")
	client, mute := s.client(), s.dial()
	consumer := client.Consumer(receipted(pulsar.Exclusive))
	silent := s.connected()
	silent.expect(pulsarpb.Kind_KIND_PING)
	silent.expectClosed()
	mute.expectClosed()
	s.log.Await(t, "sent no CONNECT")

	// The stock client has been idle for longer, and has answered its pings.
	if dropped := s.metric("varve_pulsar_dropped_connections_total"); dropped != 2 {
		t.Fatalf("%v connections were dropped", dropped)
	}
	pulsartest.Publish(t, client.Producer(unbatched("t")), "x")
	pulsartest.WantPayloads(t, pulsartest.Take(t, consumer, 1), "x")
}

func TestDeadConnectionDoesNotKeepItsPlace(t *testing.T) {
	s := startServer(t, "--keep-alive", "10s")
	client := s.client()
	s.connected().subscribe("t", pulsarpb.Subscribe_EXCLUSIVE)
	client.Consumer(receipted(pulsar.Exclusive))
	s.connected().openProducer("t", "p")
	client.Producer(pulsar.ProducerOptions{Topic: "t", Name: "p"})
	s.log.Await(t, "did not answer a ping")
}

func TestHangingUpWhileSubscribingLeavesNoGhost(t *testing.T) {
	s := startServer(t)
	closeConsumer := &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_CLOSE_CONSUMER.Enum(), CloseConsumer: &pulsarpb.CloseConsumer{
		Consumer: new(uint64(1)), Request: new(uint64(2)),
	}}
	for _, topic := range testkit.Numbered(0, 30) {
		subscribe := subscribeCommand(topic, pulsarpb.Subscribe_EXCLUSIVE)
		ghost := s.connected()
		ghost.send(subscribe)
		testkit.Must(t, ghost.socket.Close())

		// This is also what a client sends when its first attempt times out.
		r := s.connected()
		r.write(pulsarwire.AppendCommand(pulsarwire.AppendCommand(pulsarwire.AppendCommand(nil, subscribe, 0), closeConsumer, 0), subscribe, 0))
		for range 3 {
			r.expect(pulsarpb.Kind_KIND_SUCCESS)
		}
	}
	testkit.Eventually(t, "each topic has one consumer", func() bool { return s.metric("varve_consumers") == 30 })
}

func TestConsumersThatNeverReadAreHeldWithinTheBudget(t *testing.T) {
	const budget, messageBytes = 16 << 20, 128 << 10
	s := startServer(t, "--memory-budget", "16MiB", "--keep-alive", "10s")
	client := s.client()
	payloads := slices.Repeat([]string{strings.Repeat("x", messageBytes)}, 4*budget/messageBytes)
	pulsartest.Publish(t, client.Producer(unbatched("t")), payloads...)

	for _, name := range testkit.Numbered(0, 8) {
		r, subscribe := s.connected(), subscribeCommand("t", pulsarpb.Subscribe_EXCLUSIVE)
		subscribe.Subscribe.Subscription = &name
		r.send(subscribe)
		r.expect(pulsarpb.Kind_KIND_SUCCESS)
		r.flow(1 << 30)
	}
	testkit.Eventually(t, "one that others are waiting for is dropped", func() bool {
		// A read is counted both as reserved and as queued for a moment.
		if used := s.metric(`varve_memory_used_bytes{use="deliveries"}`); used > budget*3/4 {
			t.Fatalf("deliveries hold %v bytes", used)
		}
		return strings.Contains(s.log.String(), "not reading while others wait")
	})
	pulsartest.Publish(t, client.Producer(unbatched("t")), "end")
	pulsartest.WantPayloads(t, pulsartest.Take(t, client.Consumer(receipted(pulsar.Exclusive)), len(payloads)+1), append(payloads, "end")...)
}

func TestClientThatAsksAndNeverReadsIsHeldBack(t *testing.T) {
	s := startServer(t, "--keep-alive", "1s")
	r, pings := s.connected(), slices.Repeat(pulsarwire.AppendCommand(nil, ping, 0), 10_000)
	for sent := 0; ; sent += len(pings) {
		if _, err := r.socket.Write(pings); err != nil {
			break
		}
		if used := s.metric(`varve_memory_used_bytes{use="deliveries"}`); used > 1<<20 || sent > 1<<30 {
			t.Fatalf("after %d bytes of pings, replies hold %v bytes", sent, used)
		}
	}
	s.log.Await(t, "it was silent")
}

func TestHalfSentFramesDoNotStarveOtherProducers(t *testing.T) {
	s := startServer(t, "--memory-budget", "16MiB", "--keep-alive", "10s")
	frame := sendFrame(0, payloadOf(leastMetadata, strings.Repeat("x", 5<<20)))
	for _, name := range []string{"a", "b"} {
		s.connected().openProducer("t", name).write(frame[:1000])
	}
	testkit.Eventually(t, "the budget is spent", func() bool { return s.metric(`varve_memory_used_bytes{use="writes"}`) > 8<<20 })
	pulsartest.Publish(t, s.client().Producer(unbatched("t")), "x")
	s.log.Await(t, "stalled inside a frame")
}
