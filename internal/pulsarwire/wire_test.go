package pulsarwire

import (
	"bytes"
	"errors"
	"math"
	"testing"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
)

func TestHandEncodedFramesMatchTheGeneratedCode(t *testing.T) {
	for _, n := range []uint64{1, 300, math.MaxUint64} {
		id := entry.ID{Ledger: entry.LedgerID(n), Entry: int64(n)}
		got := AppendReceipt(nil, Receipt{Producer: n, Sequence: n, HighestSequence: n, ID: id})
		want := AppendCommand(nil, &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_SEND_RECEIPT.Enum(), SendReceipt: &pulsarpb.SendReceipt{
			Producer: &n, Sequence: &n, HighestSequence: &n, Id: &pulsarpb.MessageId{Ledger: &n, Entry: &n},
		}}, 0)
		if !bytes.Equal(got, want) {
			t.Errorf("receipt %x; want %x", got, want)
		}

		words, signed := make([]uint64, 40), make([]int64, 40)
		for i := range words {
			words[i], signed[i] = n, int64(n)
		}
		got = AppendDelivery(nil, Delivery{Consumer: n, ID: id, Partition: 3, Redeliveries: 2, Unacked: words, Epoch: &n}, 77)
		want = AppendCommand(nil, &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_DELIVERY.Enum(), Delivery: &pulsarpb.Delivery{
			Consumer: &n, Id: &pulsarpb.MessageId{Ledger: &n, Entry: &n, Partition: new(int32(3))},
			Redeliveries: new(uint32(2)), Unacked: signed, Epoch: &n,
		}}, 77)
		if !bytes.Equal(got, want) {
			t.Errorf("delivery %x; want %x", got, want)
		}
	}
}

func readFrame(data []byte) (Sizes, error) {
	r := NewReader(bytes.NewReader(data))
	sizes, err := r.Next(MaxFrameBytes)
	if err == nil {
		_, err = r.Command(sizes)
	}
	if err == nil {
		err = r.Skip(sizes.Payload)
	}
	return sizes, err
}

func TestEveryTruncationIsMalformed(t *testing.T) {
	frame := append(AppendDelivery(nil, Delivery{Consumer: 1}, 4), "body"...)
	if sizes, err := readFrame(frame); err != nil || sizes.Payload != 4 {
		t.Fatalf("the whole frame gives %+v, %v", sizes, err)
	}
	for length := 1; length < len(frame); length++ {
		if _, err := readFrame(frame[:length]); !errors.Is(err, ErrMalformed) {
			t.Errorf("its first %d bytes give %v", length, err)
		}
	}
}

func BenchmarkAppendReceipt(b *testing.B) {
	b.ReportAllocs()
	var frame []byte
	for b.Loop() {
		frame = AppendReceipt(frame[:0], Receipt{Producer: 1, Sequence: 1 << 20, ID: entry.ID{Ledger: 100, Entry: 1 << 16}})
	}
}
