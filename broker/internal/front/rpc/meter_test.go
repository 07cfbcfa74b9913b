package rpc

import (
	"bytes"
	"context"
	"encoding/binary"
	"log/slog"
	"net"
	"testing"
	"testing/synctest"

	"github.com/varve-io/varve/internal/testkit"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

func frameOf(kind, flags byte, stream uint32, body string) []byte {
	head := append(binary.BigEndian.AppendUint32(nil, uint32(len(body))<<8|uint32(kind)), flags)
	return append(binary.BigEndian.AppendUint32(head, stream), body...)
}

// metered has a call on each odd stream, holding so many bytes.
func metered(t *testing.T, in *intake, sizes ...int) (m *meter, calls []context.Context) {
	socket, _ := net.Pipe()
	m = newMeter(in, socket)
	m.arrived(make([]byte, prefaceBytes))
	for i, size := range sizes {
		ctx, end := context.WithCancelCause(t.Context())
		m.arrived(frameOf(frameHeaders, flagEndHeaders, uint32(2*i+1), ""))
		testkit.Must(t, m.latest.begin(false, end))
		m.arrived(frameOf(frameData, 0, uint32(2*i+1), string(make([]byte, size))))
		calls = append(calls, ctx)
	}
	return m, calls
}

func TestPaddingAndEndedCallsHoldNothing(t *testing.T) {
	m, _ := metered(t, newIntake(nil), 10, 200, 0)
	m.arrived(frameOf(frameData, flagPadded, 5, "\x02abc\x00\x00"))
	m.arrived(frameOf(frameReset, 0, 1, "code"))
	m.leaving(frameOf(frameHeaders, flagEndHeaders|flagEndStream, 3, "trailers"))
	m.arrived(frameOf(frameData, 0, 3, "late"))
	if held := m.intake.held.Load(); held != 3 {
		t.Fatalf("%d bytes are held", held)
	}
}

func TestOnlyTheLargestCallsAreRefusedAndOneThatStaysCostsItsConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := newIntake(slog.New(slog.DiscardHandler))
		in.limit.Store(4 << 20)
		large, calls := metered(t, in, 3<<20, 1<<20)
		modest, others := metered(t, in, 1<<20)
		if in.hasRoomFor(large) || !in.hasRoomFor(modest) {
			t.Fatal("only the connection that is over its share should wait")
		}
		in.awaitRoom(large)
		testkit.WantError(t, context.Cause(calls[0]), "4194304 bytes of gRPC requests")
		if calls[1].Err() != nil || others[0].Err() != nil || !large.closed.Load() || modest.closed.Load() || in.held.Load() != 1<<20 {
			t.Fatalf("the others have %v and %v, and %d bytes are held", calls[1].Err(), others[0].Err(), in.held.Load())
		}
	})
}

func TestARequestIsNotDecodedIntoMemoryThatIsNotThere(t *testing.T) {
	in := newIntake(nil)
	in.limit.Store(1 << 20)
	m, _ := metered(t, in, 0)
	of, emptyMessages := new(varvev1.PublishRequest).ProtoReflect().Descriptor(), bytes.Repeat([]byte{2<<3 | 2, 0}, 10_000)
	testkit.Must(t, m.latest.vet(of, emptyMessages))
	testkit.WantError(t, m.latest.vet(of, emptyMessages), "1048576 bytes of gRPC requests")
	if m.latest.finish(); in.held.Load() != 0 {
		t.Fatalf("%d bytes are left", in.held.Load())
	}
}
