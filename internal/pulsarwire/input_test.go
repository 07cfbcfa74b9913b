package pulsarwire

import (
	"bytes"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/testkit/frugal"
)

func sendOf(send *pulsarpb.Send) *pulsarpb.Command {
	return &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_SEND.Enum(), Send: send}
}

func socketPair(t *testing.T) (net.Conn, net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	dialled, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	accepted, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	return dialled, accepted
}

func TestFramesArriveWholeHoweverTheyAreCut(t *testing.T) {
	for name, connect := range map[string]func(*testing.T) (net.Conn, net.Conn){
		"a socket": socketPair, "another reader": func(*testing.T) (net.Conn, net.Conn) { return net.Pipe() },
	} {
		t.Run(name, func(t *testing.T) {
			source := rand.NewChaCha8([32]byte{})
			random := rand.New(source)
			var (
				stream   []byte
				payloads [][]byte
			)
			for i := range uint64(300) {
				payload := make([]byte, random.IntN(2<<random.IntN(16)))
				_, _ = source.Read(payload)
				stream = append(AppendCommand(stream, sendOf(&pulsarpb.Send{Producer: &i, Sequence: &i}), len(payload)), payload...)
				payloads = append(payloads, payload)
			}
			out, in := connect(t)
			defer func() { _ = in.Close() }()
			go func() {
				for rest := stream; len(rest) > 0; {
					n, err := out.Write(rest[:min(1+random.IntN(2<<random.IntN(16)), len(rest))])
					if rest = rest[n:]; err != nil {
						break
					}
				}
				_ = out.Close()
			}()

			r := NewReader(in)
			for i, want := range payloads {
				sizes, err := r.Next(MaxFrameBytes)
				if err != nil {
					t.Fatal(err)
				}
				command, err := r.Command(sizes)
				if err != nil || command.GetSend().GetSequence() != uint64(i) {
					t.Fatalf("frame %d is %v, %v", i, command, err)
				}
				got := make([]byte, sizes.Payload)
				if i%5 == 0 {
					got, err = want, r.Skip(sizes.Payload)
				} else {
					err = r.Payload(got)
				}
				if err != nil || !bytes.Equal(got, want) {
					t.Fatalf("payload %d differs, %v", i, err)
				}
			}
			if _, err := r.Next(MaxFrameBytes); !errors.Is(err, io.EOF) || r.BytesRead() != int64(len(stream)) {
				t.Errorf("it ends with %v after %d bytes of %d", err, r.BytesRead(), len(stream))
			}
		})
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestAReaderWaitsBetweenFramesWithoutABuffer(t *testing.T) {
	var r *Reader
	frame := bytes.NewReader(AppendReceipt(nil, Receipt{}))
	r = NewReader(readerFunc(func(p []byte) (int, error) {
		if frame.Len() == 0 && r.in.buffer != nil {
			t.Error("it waits with a buffer")
		}
		return frame.Read(p)
	}))
	sizes, err := r.Next(MaxFrameBytes)
	if err == nil {
		_, err = r.Command(sizes)
	}
	if _, end := r.Next(MaxFrameBytes); err != nil || !errors.Is(end, io.EOF) {
		t.Fatal(err, end)
	}
}

// FuzzPlainSend checks that whatever the hand-written decoder takes, the generated one reads alike.
func FuzzPlainSend(f *testing.F) {
	most := uint64(math.MaxUint64)
	for _, send := range []*pulsarpb.Send{
		{Producer: new(uint64), Sequence: new(uint64)}, {Producer: &most, Sequence: &most, Messages: new(int32(-1)), HighestSequence: &most},
		{Producer: &most, Sequence: &most, TxnLow: &most},
	} {
		encoded := AppendCommand(nil, sendOf(send), 0)[sizesBytes:]
		if taken := new(plainSend).decode(encoded, &pulsarpb.Command{}); taken != (send.TxnLow == nil) {
			f.Errorf("%v is taken: %v", send, taken)
		}
		f.Add(encoded)
	}
	var reused plainSend
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var got, want pulsarpb.Command
		var taken bool
		if frugal.Check(t, 0, 0, func() { taken = reused.decode(encoded, &got) }); taken {
			if err := want.UnmarshalVT(encoded); err != nil || !proto.Equal(&got, &want) {
				t.Fatalf("got %v; want %v, %v", &got, &want, err)
			}
		}
	})
}

func BenchmarkReadSend(b *testing.B) {
	payload := make([]byte, 1<<10)
	frame := append(AppendCommand(nil, sendOf(&pulsarpb.Send{Producer: new(uint64(1)), Sequence: new(uint64(1 << 20))}), len(payload)), payload...)
	stream := bytes.Repeat(frame, 1000)
	from := bytes.NewReader(stream)
	r := NewReader(from)
	b.ReportAllocs()
	b.SetBytes(int64(len(frame)))
	for b.Loop() {
		if from.Len() == 0 {
			from.Reset(stream)
		}
		sizes, err := r.Next(MaxFrameBytes)
		if err == nil {
			_, err = r.Command(sizes)
		}
		if err != nil || r.Payload(payload) != nil {
			b.Fatal(err)
		}
	}
}
