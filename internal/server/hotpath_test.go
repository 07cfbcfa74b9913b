package server_test

import (
	"bufio"
	"fmt"
	"math"
	"net"
	"strings"
	"testing"

	"github.com/varve-io/varve/client/varvetest"
	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
	"github.com/varve-io/varve/internal/testkit"
)

// wire is a client that allocates nothing for an entry, so that a benchmark's counts are the server's.
type wire struct {
	*testing.B
	socket net.Conn
	in     *pulsarwire.Reader
}

func dial(b *testing.B, url string, request *pulsarpb.Command) wire {
	socket, err := net.Dial("tcp", strings.TrimPrefix(url, "pulsar://"))
	testkit.Must(b, err)
	b.Cleanup(func() { _ = socket.Close() })
	w := wire{b, socket, pulsarwire.NewReader(bufio.NewReaderSize(socket, 256<<10))}
	connect := &pulsarpb.Connect{ClientVersion: new("bench"), ProtocolVersion: new(int32(pulsarwire.ProtocolVersion))}
	for _, command := range []*pulsarpb.Command{{Kind: pulsarpb.Kind_KIND_CONNECT.Enum(), Connect: connect}, request} {
		w.write(pulsarwire.AppendCommand(nil, command, 0))
		w.skipFrames(1)
	}
	return w
}

func (w wire) write(frames []byte) {
	_, err := w.socket.Write(frames)
	testkit.Must(w.B, err)
}

func (w wire) skipFrames(count int) {
	for range count {
		sizes, err := w.in.Next(pulsarwire.MaxFrameBytes)
		if err == nil {
			err = w.in.Skip(sizes.Command + sizes.Payload)
		}
		if err != nil {
			w.Fatal(err)
		}
	}
}

// An operation is one entry, from the socket through an fsync to its receipt and its deliveries.
func BenchmarkEntry(b *testing.B) {
	for _, c := range []struct{ bytes, together, subscriptions int }{{1 << 10, 1, 0}, {1 << 10, 100, 0}, {1 << 10, 100, 1}, {64 << 10, 10, 0}, {64 << 10, 10, 10}} {
		b.Run(fmt.Sprintf("%dKiB/by_%d/%d_subscriptions", c.bytes>>10, c.together, c.subscriptions), func(b *testing.B) {
			s, id, topic := varvetest.Start(b), new(uint64(1)), new("t")
			producer := dial(b, s.PulsarURL, &pulsarpb.Command{
				Kind: pulsarpb.Kind_KIND_OPEN_PRODUCER.Enum(), OpenProducer: &pulsarpb.OpenProducer{Topic: topic, Producer: id, Request: id},
			})
			answered := []wire{producer}
			for i := range c.subscriptions {
				consumer := dial(b, s.PulsarURL, &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_SUBSCRIBE.Enum(), Subscribe: &pulsarpb.Subscribe{
					Topic: topic, Subscription: new(fmt.Sprint(i)), Type: pulsarpb.Subscribe_EXCLUSIVE.Enum(), Consumer: id, Request: id,
				}})
				flow := &pulsarpb.Flow{Consumer: id, Permits: new(uint32(math.MaxUint32))}
				consumer.write(pulsarwire.AppendCommand(nil, &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_FLOW.Enum(), Flow: flow}, 0))
				answered = append(answered, consumer)
			}
			builder := batch.Builder{Producer: "bench"}
			builder.Add(&batch.Message{Payload: make([]byte, c.bytes)})
			payload, send := builder.Seal(0, 1, nil), &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_SEND.Enum(), Send: &pulsarpb.Send{Producer: id, Sequence: id}}
			var frames []byte
			for range c.together {
				frames = append(pulsarwire.AppendCommand(frames, send, len(payload)), payload...)
			}

			b.ReportAllocs()
			b.SetBytes(int64(c.bytes))
			for i := 0; b.Loop(); i++ {
				if i%c.together == 0 {
					producer.write(frames)
					for _, w := range answered {
						w.skipFrames(c.together)
					}
				}
			}
		})
	}
}
