package e2e

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

// lastSequence asks by hand: the Go client numbers on from the answer, and does not show it.
func (s *server) lastSequence() int64 {
	r := s.connected().askForAccess("p", pulsarpb.OpenProducer_SHARED, nil)
	defer func() { _ = r.socket.Close() }()
	return r.expect(pulsarpb.Kind_KIND_PRODUCER_OPENED).ProducerOpened.GetLastSequence()
}

func storedIDs(client pulsartest.Client) (ids []int) {
	for _, message := range client.ReadAll("t") {
		ids = append(ids, numberOf(message))
	}
	return ids
}

func TestResendAfterALoadIsStoredOnce(t *testing.T) {
	kinds := map[string]pulsar.ProducerOptions{
		"unbatched": unbatched("t"),
		"chunked":   {Topic: "t", DisableBatching: true, EnableChunking: true, ChunkMaxMessageSize: 1000},
		"by key":    {Topic: "t", BatchingMaxPublishDelay: time.Hour, BatcherBuilderType: pulsar.KeyBasedBatchBuilder},
	}
	for _, codec := range []pulsar.CompressionType{pulsar.NoCompression, pulsar.LZ4, pulsar.ZLib, pulsar.ZSTD, pulsar.SNAPPY} {
		options := inBatchesOf(5, "t")
		options.CompressionType = codec
		kinds[fmt.Sprint("codec ", codec)] = options
	}
	for name, options := range kinds {
		t.Run(name, func(t *testing.T) {
			s := startServer(t, "--dedup", "on")
			client := s.client()
			sendIDs(t, client, options, 0, 10)
			sendIDs(t, client, options, 10, 20)
			const rounds = 4
			for round := range int64(rounds) {
				if round%2 == 0 {
					s.killAndRestart()
				} else {
					s.unload()
				}
				end := 20 + 10*round
				if last, repeats := s.lastSequence(), sendIDs(t, client, options, end-10, end); last != end-1 || repeats != 10 {
					t.Fatalf("the last id is said to be %d of %d, and %d of 10 are repeats", last, end-1, repeats)
				}
				sendIDs(t, client, options, end, end+10)
			}
			ids := slices.Sorted(slices.Values(storedIDs(client)))
			if len(ids) != 20+10*rounds || len(slices.Compact(ids)) != len(ids) {
				t.Fatalf("%v are stored", ids)
			}
			// Each of the two loads since the last kill read at most one round again.
			if replayed := s.metric("varve_replayed_entries_total"); replayed > 2*10*3 {
				t.Fatalf("%v entries were read again", replayed)
			}
		})
	}
}

func TestBatchThatIsPartOldKeepsItsNewMessages(t *testing.T) {
	client := startServer(t, "--dedup", "on").client()
	sendIDs(t, client, unbatched("t"), 0, 5)
	sendIDs(t, client, inBatchesOf(5, "t"), 3, 8)
	if ids := storedIDs(client); !slices.Equal(ids[len(ids)-3:], []int{5, 6, 7}) {
		t.Fatalf("%v are stored", ids)
	}
}

func TestReceiptsOfRepeatsKeepTheirPlace(t *testing.T) {
	r := startServer(t, "--dedup", "on").connected().openProducer("t", "p")
	var frames []byte
	sent := []byte{0, 1, 0, 2, 2, 1, 3}
	for _, id := range sent {
		frames = append(frames, sendFrame(uint64(id), payloadOf("\x0a\x01p\x18\x01\x10"+string(id), "x"))...)
	}
	r.write(frames)
	for i, id := range sent {
		receipt := r.expect(pulsarpb.Kind_KIND_SEND_RECEIPT).SendReceipt
		if repeat := slices.Contains(sent[:i], id); receipt.GetSequence() != uint64(id) || (int64(receipt.GetId().GetLedger()) == -1) != repeat {
			t.Fatalf("receipt %d is %v", i, receipt)
		}
	}
}

func TestEachMessageIsStoredOnceThroughKills(t *testing.T) {
	s := startServer(t, "--dedup", "on", "--ledger-max-entries", "200")
	l := startLoad(t, s.client())
	for range scaled(3, 20) {
		l.awaitProgress()
		s.killAndRestart()
	}
	l.awaitProgress()
	if repeats := l.finish(s.client()); repeats != 0 {
		t.Fatalf("%d messages are stored twice", repeats)
	}
}

// The Go client sends ids out of order in each of these ways.
func TestIDsThatComeLateAreStored(t *testing.T) {
	for name, options := range map[string]pulsar.ProducerOptions{
		"unbatched": unbatched("t"), "batched": {Topic: "t"}, "by key": {Topic: "t", BatcherBuilderType: pulsar.KeyBasedBatchBuilder},
	} {
		t.Run(name, func(t *testing.T) {
			const senders, each = 8, 500
			client := startServer(t, "--dedup", "on").client()
			producer := client.Producer(options)
			var sends sync.WaitGroup
			for sender := range senders {
				sends.Go(func() {
					for i := range each {
						message := &pulsar.ProducerMessage{Payload: fmt.Append(nil, sender*each+i), OrderingKey: fmt.Sprint(i)}
						if i%50 == 49 {
							message.DeliverAfter = time.Millisecond
						}
						sends.Add(1)
						producer.SendAsync(t.Context(), message, func(pulsar.MessageID, *pulsar.ProducerMessage, error) { sends.Done() })
					}
				})
			}
			sends.Wait()
			if ids := slices.Sorted(slices.Values(storedIDs(client))); len(ids) != senders*each || len(slices.Compact(ids)) != senders*each {
				t.Fatalf("%d of %d are stored", len(ids), senders*each)
			}
		})
	}
}

func TestIDsFromBeforeDeduplicationDoNotCount(t *testing.T) {
	s := startServer(t)
	client, args := s.client(), s.args
	sendIDs(t, client, unbatched("t"), 0, 50)
	s.args = func() []string { return append(args(), "--dedup", "on") }
	s.killAndRestart()
	if repeats := sendIDs(t, client, unbatched("t"), 0, 5); repeats != 0 {
		t.Fatalf("%d messages of a producer that began afresh are dropped", repeats)
	}
}
