package e2e

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func TestMessageThatAPolicyRefusesIsAnsweredInItsPlace(t *testing.T) {
	s := startServer(t, "--delayed-delivery", "on,max=1h")
	s.setPolicy(ofNamespace, "max-message-size", "100")
	inADay := string(binary.AppendUvarint([]byte(leastMetadata+"\x98\x01"), uint64(time.Now().Add(24*time.Hour).UnixMilli())))
	frames := slices.Concat(sendFrame(0, payloadOf(leastMetadata, "a")), sendFrame(1, payloadOf(leastMetadata, strings.Repeat("b", 100))),
		sendFrame(2, payloadOf(inADay, "c")), sendFrame(3, payloadOf(leastMetadata, "d")))

	java := s.dial()
	java.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_CONNECT.Enum(), Connect: &pulsarpb.Connect{ClientVersion: new("Pulsar-Java-v4"), ProtocolVersion: new(int32(21))}})
	java.expect(pulsarpb.Kind_KIND_CONNECTED)
	java.openProducer("t", "java").write(frames)
	for _, want := range []string{"SEND_RECEIPT", "max-message-size", "delayed by more than 1h", "SEND_RECEIPT"} {
		wantParts(t, java.outcome(), want)
	}
	other := s.connected().openProducer("t", "other")
	other.write(frames)
	for _, want := range []string{"SEND_RECEIPT", "CLOSE_PRODUCER"} {
		wantParts(t, other.outcome(), want)
	}
	s.setPolicy(ofNamespace, "encryption-required", "on")
	s.awaitStats("t", "java")
	java.write(sendFrame(4, payloadOf(leastMetadata, "e")))
	wantParts(t, java.outcome(), "not encrypted")
	pulsartest.WantPayloads(t, s.client().ReadAll("t"), "a", "d", "a")
}

func TestSendsThatAReturningProducerOvertookAreNotStoredOutOfOrder(t *testing.T) {
	s := startServer(t)
	r := s.dial()
	r.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_CONNECT.Enum(), Connect: &pulsarpb.Connect{ClientVersion: new("Pulsar-Go-v0"), ProtocolVersion: new(int32(21))}})
	r.expect(pulsarpb.Kind_KIND_CONNECTED)
	r.openProducer("t", "p")
	// The last three share a sequence id, as chunks do.
	send := func(messages ...uint64) {
		for _, n := range messages {
			r.write(sendFrame(min(n, 5), payloadOf(leastMetadata, fmt.Sprint(n))))
		}
	}
	evict := func() {
		s.wantExchanges([]exchange{done("PUT", "/admin/v2/persistent/public/default/t/unload", "")})
		r.expect(pulsarpb.Kind_KIND_CLOSE_PRODUCER)
	}
	epoch := uint64(0)
	comeBack := func() {
		epoch++
		r.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_OPEN_PRODUCER.Enum(), OpenProducer: &pulsarpb.OpenProducer{
			Topic: new("t"), Name: new("p"), Producer: new(uint64(1)), Request: &epoch, Epoch: &epoch,
		}})
		r.expect(pulsarpb.Kind_KIND_PRODUCER_OPENED)
	}
	wantReceipts := func(sequences ...uint64) {
		t.Helper()
		for _, want := range sequences {
			if got := r.expect(pulsarpb.Kind_KIND_SEND_RECEIPT).SendReceipt.GetSequence(); got != want {
				t.Fatalf("a receipt for %d; want %d", got, want)
			}
		}
	}
	evict()
	send(0)
	comeBack()
	send(1, 2)
	// The next return overtakes the end of the resend.
	evict()
	send(0)
	comeBack()
	// So does one that nothing asked for.
	comeBack()
	send(1, 2, 0, 1, 2)
	wantReceipts(0, 1, 2)

	// With nothing unanswered, there is no resend to wait for.
	evict()
	comeBack()
	send(3)
	wantReceipts(3)

	// 4 times out in its client, which so never resends it.
	evict()
	send(4)
	comeBack()
	send(5, 6)
	r.expect(pulsarpb.Kind_KIND_CLOSE_PRODUCER)
	// So does 5. A producer that sends seldom must not go round for ever.
	comeBack()
	send(7)
	wantReceipts(5)
	pulsartest.WantPayloads(t, s.client().ReadAll("t"), "0", "1", "2", "3", "7")
}

func TestChunkedMessageAfterASendThatTimedOutArrivesWhole(t *testing.T) {
	s := startServer(t, "--backlog-size", "1KiB")
	client := s.client()
	client.Consumer(receipted(pulsar.Exclusive)).Close()
	producer := client.Producer(pulsar.ProducerOptions{Topic: "t", DisableBatching: true, EnableChunking: true, ChunkMaxMessageSize: 1000, SendTimeout: 6 * time.Second})
	payloads := append(padded(2, 900), strings.Repeat("b", 2500), "c")
	pulsartest.Publish(t, producer, payloads[:2]...)
	s.awaitStats("t", "than its backlog-size")
	_, err := producer.Send(testkit.Context(t), &pulsar.ProducerMessage{Payload: []byte("held")})
	testkit.WantError(t, err, "TimeoutError")
	s.cli("", "topic", "unload", "t")
	s.setPolicy(ofNamespace, "backlog-size", "none")
	s.awaitStats("t", "producerName")
	_, wait := sendAll(t, producer, payloads[2:])
	testkit.Must(t, wait())
	pulsartest.WantPayloads(t, pulsartest.Take(t, client.Consumer(receipted(pulsar.Exclusive)), 4), payloads...)
}

func TestGoProducerHearsWhyAMessageIsRefusedAndGoesOn(t *testing.T) {
	s := startServer(t)
	s.setPolicy(ofNamespace, "max-message-size", "1000")
	client := s.client()
	producer := client.Producer(unbatched("t"))
	for _, payload := range []string{"a", "b"} {
		_, err := producer.Send(testkit.Context(t), &pulsar.ProducerMessage{Payload: make([]byte, 2000)})
		testkit.WantError(t, err, "max-message-size")
		pulsartest.Publish(t, producer, payload)
	}
	pulsartest.WantPayloads(t, client.ReadAll("t"), "a", "b")
}

func TestQuotaLeavesAnExclusiveProducerItsPlace(t *testing.T) {
	s := startServer(t, "--memory-budget", "16MiB", "--publish-rate", "bytes=2MiB")
	client, flood := s.client(), padded(60, 100<<10)
	options := unbatched("t")
	options.ProducerAccessMode = pulsar.ProducerAccessModeExclusive
	producer := client.Producer(options)
	s.connected().askForAccess("standby", pulsarpb.OpenProducer_WAIT_FOR_EXCLUSIVE, nil).expect(pulsarpb.Kind_KIND_PRODUCER_OPENED)
	_, wait := sendAll(t, producer, flood)
	if testkit.Must(t, wait()); s.metric("varve_pulsar_held_overflows_total") == 0 {
		t.Fatal("it was never recalled")
	}
	pulsartest.WantPayloads(t, client.ReadAll("t"), flood...)
}

func TestQuotaLetsACloseFollowItsReceipts(t *testing.T) {
	r := startServer(t, "--publish-rate", "4").connected().openProducer("t", "p")
	for i := range uint64(7) {
		r.write(sendFrame(i, payloadOf(leastMetadata, "x")))
	}
	r.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_CLOSE_PRODUCER.Enum(), CloseProducer: &pulsarpb.CloseProducer{Producer: new(uint64(1)), Request: new(uint64(2))}})
	for range 7 {
		r.expect(pulsarpb.Kind_KIND_SEND_RECEIPT)
	}
	r.expect(pulsarpb.Kind_KIND_SUCCESS)
}
