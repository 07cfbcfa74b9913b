//go:build linux

package e2e

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
	"github.com/varve-io/varve/internal/schema"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func (r *raw) reply() *pulsarpb.Command {
	r.t.Helper()
	sizes, err := r.reader.Next(pulsarwire.MaxFrameBytes)
	testkit.Must(r.t, err)
	command, err := r.reader.Command(sizes)
	testkit.Must(r.t, err)
	return command
}

func numberField(number protowire.Number, value uint64) string {
	return string(protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), value))
}

func (s limited) pulsarFrames() {
	closedFor := func(r *raw, sent []byte, reason string) {
		s.t.Helper()
		r.write(sent)
		r.expectClosed()
		s.log.Await(s.t, reason)
	}
	closedFor(s.dial(), binary.BigEndian.AppendUint32(nil, 64<<10+1), "65537 bytes is over the limit of 65536")
	closedFor(s.connected(), binary.BigEndian.AppendUint32(nil, pulsarwire.MaxFrameBytes+1), "5253121 bytes is over the limit of 5253120")

	// Each of these names takes two bytes.
	closedFor(s.connected(), pulsarwire.AppendCommand(nil, &pulsarpb.Command{
		Kind: pulsarpb.Kind_KIND_ADD_PARTITION_TO_TXN.Enum(), AddPartitionToTxn: &pulsarpb.AddPartitionToTxn{Request: new(uint64(1)), Topics: make([]string, 2_500_000)},
	}, 0), "more than 250000 properties, names and ranges")

	id := pulsartest.Publish(s.t, s.client().Producer(unbatched("acked")), "x")[0]
	ackOf := func(ids int) *pulsarpb.Ack {
		ack := &pulsarpb.Ack{Consumer: new(uint64(1)), Scope: pulsarpb.Ack_INDIVIDUAL.Enum()}
		pulsarwire.AddID(ack, entry.ID{Ledger: entry.LedgerID(id.LedgerID()), Entry: id.EntryID()})
		ack.ProtoReflect().SetUnknown(bytes.Repeat(ack.ProtoReflect().GetUnknown(), ids))
		return ack
	}
	r := s.connected().subscribe("acked", pulsarpb.Subscribe_SHARED)
	wantParts(s.t, r.ack(ackOf(500_001)), "more than 500000 message ids")
	wantSame(s.t, r.ack(ackOf(500_000)), "")
	closedFor(r, pulsarwire.AppendCommand(nil, &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_ACK.Enum(), Ack: ackOf(500_001)}, 0), "more than 500000 message ids")
}

const (
	emptyProperty                                     = "\x22\x04\x0a\x00\x12\x00"
	fieldCompression, fieldPlainBytes, fieldBatchSize = 8, 9, 11
)

func (s limited) pulsarMessages() {
	send := func(topic, metadata, body string) (refusal string) {
		r := s.connected().openProducer(topic, "")
		defer r.socket.Close() //nolint:errcheck // Its answer has been read.
		r.write(sendFrame(0, payloadOf(leastMetadata+metadata, body)))
		return r.reply().GetSendError().GetReason()
	}
	wantSame(s.t, send("sent", "", strings.Repeat("x", 5<<20)), "")
	wantParts(s.t, send("sent", "", strings.Repeat("x", 5<<20+10_000)), "the limit is 5242880")
	wantSame(s.t, send("sent", numberField(fieldBatchSize, 1<<20), ""), "")
	wantParts(s.t, send("sent", numberField(fieldBatchSize, 1<<20+1), ""), "a batch holds 1 to 1048576 messages")
	wantSame(s.t, send("sent", strings.Repeat(emptyProperty, 10_000), ""), "")
	wantParts(s.t, send("sent", strings.Repeat(emptyProperty, 800_000), ""), "800000 properties", "the limit is 10000")

	// A broker stores what is compressed unread, so this limit is met by whatever opens it.
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	testkit.Must(s.t, err)
	oneMiB := string(encoder.EncodeAll(make([]byte, 1<<20), nil))
	examine := func(mebibytes uint64) (status int, reply string) {
		topic := fmt.Sprint("zeros", mebibytes)
		wantSame(s.t, send(topic, numberField(fieldCompression, uint64(pulsarpb.Metadata_ZSTD))+numberField(fieldPlainBytes, mebibytes<<20), strings.Repeat(oneMiB, int(mebibytes))), "")
		return s.request("GET", limitedTopics+topic+"/examinemessage", "")
	}
	_, zeros := examine(32)
	wantSame(s.t, len(zeros), 32<<20)
	_, reason := examine(4000)
	wantParts(s.t, reason, "decompresses to 4194304000 bytes; the limit is 33554432")
}

func (s limited) pulsarRequests() {
	r, producers := s.connected(), uint64(0)
	open := func(edit func(*pulsarpb.OpenProducer)) (refusal string) {
		producers++
		request := &pulsarpb.OpenProducer{Topic: new("opened"), Producer: &producers, Request: &producers}
		edit(request)
		r.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_OPEN_PRODUCER.Enum(), OpenProducer: request})
		return r.reply().GetFailure().GetReason()
	}
	longest := strings.Repeat("n", 512)
	wantSame(s.t, open(func(p *pulsarpb.OpenProducer) { p.Topic, p.Name = &longest, &longest }), "")
	wantParts(s.t, open(func(p *pulsarpb.OpenProducer) { p.Topic = new(longest + "n") }), "513 bytes; the limit is 512")
	wantParts(s.t, open(func(p *pulsarpb.OpenProducer) { p.Name = new(strings.Repeat("n", 5<<20)) }), "the limit is 512")
	wantParts(s.t, open(func(p *pulsarpb.OpenProducer) {
		p.Metadata = []*pulsarpb.Property{{Key: new("k"), Value: new(strings.Repeat("v", 64<<10))}}
	}), "the limit is 65536")
	wantParts(s.t, open(func(p *pulsarpb.OpenProducer) {
		p.Schema = pulsarwire.WireSchema("s", schema.Info{Type: schema.External, Definition: make([]byte, 1<<20+1)})
	}), "1048577 bytes; the limit is 1048576")

	for pattern, reason := range map[string]string{strings.Repeat("a", 4097): "at most 4096 bytes", strings.Repeat("a{1000}", 5): "over 4096 parts"} {
		r.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_WATCH_TOPICS.Enum(), WatchTopics: &pulsarpb.WatchTopics{
			Request: new(uint64(1)), Watcher: new(uint64(1)), Namespace: new("public/default"), Pattern: &pattern,
		}})
		wantParts(s.t, r.reply().GetFailure().GetReason(), reason)
	}
}
