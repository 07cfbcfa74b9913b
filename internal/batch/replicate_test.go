package batch

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/testkit/frugal"
)

func storedWith(edit func(*pulsarpb.Metadata)) []byte {
	m := &pulsarpb.Metadata{Producer: new("p"), Sequence: new(uint64(4)), PublishMillis: new(uint64(1)), Key: new("k")}
	edit(m)
	encoded, _ := m.MarshalVT()
	payload := slices.Concat(binary.BigEndian.AppendUint32(make([]byte, ChecksumBytes), uint32(len(encoded))), encoded, []byte("body"))
	AddChecksum(payload)
	return payload
}

func TestAPayloadGainsOnlyItsOriginOnTheWay(t *testing.T) {
	from, at := strings.Repeat("a", 255), entry.Position{Era: maxPosition, Sequence: maxPosition}
	own := &pulsarpb.Property{Key: new("colour"), Value: new("red")}
	stored := storedWith(func(m *pulsarpb.Metadata) {
		m.Properties, m.ReplicateTo = []*pulsarpb.Property{own}, []string{"b", "c"}
	})
	head, body, err := Outbound(stored, from, "b", at, nil)
	if added := len(head) + len(body) - len(stored); err != nil || added > OutboundBytes {
		t.Fatalf("it gains %d bytes, %v", added, err)
	}
	sent := slices.Concat(head, body)
	if _, err := Inspect(sent); err == nil || !strings.Contains(err.Error(), "only a link") {
		t.Errorf("from an ordinary producer it gives %v", err)
	}
	envelope, shorter, err := Inbound(sent, from)
	want, _ := Inspect(stored)
	if want.Origin = at; envelope != want || err != nil {
		t.Fatalf("it arrives as %+v, %v", envelope, err)
	}
	var arrived metadata
	encoded, rest, _ := split(sent[shorter:])
	before, _, _ := split(stored)
	if err := arrived.read(sent[shorter:]); err != nil || string(rest) != "body" || !bytes.Equal(encoded, appendText(slices.Clone(before), fieldReplicatedFrom, from)) {
		t.Fatalf("it is stored as %q, %v", sent[shorter:], err)
	}
	if head, _, err := Outbound(stored, from, "d", at, nil); head != nil || err != nil {
		t.Errorf("it goes to a cluster that is not among its targets, %v", err)
	}
}

func TestACopiedPositionIsNotSentOn(t *testing.T) {
	stored := storedWith(func(m *pulsarpb.Metadata) {
		m.Properties = []*pulsarpb.Property{{Key: new(positionProperty), Value: new("9:9")}}
	})
	if head, _, _ := Outbound(stored, "a", "b", entry.Position{Era: 1, Sequence: 2}, nil); bytes.Contains(head, []byte("9:9")) || !bytes.Contains(head, []byte("1:2")) {
		t.Fatalf("it is sent as %q", head)
	}
}

func FuzzInbound(f *testing.F) {
	head, body, _ := Outbound(storedWith(func(*pulsarpb.Metadata) {}), "a", "b", entry.Position{Era: 1}, nil)
	f.Add(slices.Concat(head, body))
	f.Fuzz(func(t *testing.T, payload []byte) {
		if payload = slices.Clone(payload); len(payload) >= ChecksumBytes {
			AddChecksum(payload)
		}
		frugal.Check(t, len(payload), 0, func() {
			var m metadata
			if _, shorter, err := Inbound(payload, "a"); err == nil && m.read(payload[shorter:]) != nil {
				t.Fatalf("what is stored cannot be read: %q", payload[shorter:])
			}
		})
	})
}
