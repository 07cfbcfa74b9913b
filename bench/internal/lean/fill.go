package lean

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sort"
	"time"

	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
)

const (
	// PayloadBytes is a message's number, and nothing else.
	PayloadBytes = 8

	producerName                 = "lean"
	sendsPerWrite, writesPending = 1024, 16
)

// ErrRepeat is a receipt which says that the message was stored before.
var ErrRepeat = errors.New("the server took a message for a repeat")

// Filled is what a topic was given: messages numbered from zero, each an entry.
type Filled struct {
	Entries int64
	// From and Until are when the first and the last message were made.
	From, Until time.Time

	runs []run
}

// run is messages with consecutive ids.
type run struct {
	first int64
	id    entry.ID
}

// ID is that of a message's receipt.
func (f *Filled) ID(number int64) entry.ID {
	r := f.runs[sort.Search(len(f.runs), func(i int) bool { return f.runs[i].first > number })-1]
	return entry.ID{Ledger: r.id.Ledger, Entry: r.id.Entry + number - r.first}
}

func (f *Filled) add(id entry.ID) {
	if f.Entries == 0 || f.ID(f.Entries) != id {
		f.runs = append(f.runs, run{f.Entries, id})
	}
	f.Entries++
}

// OpenProducer creates the topic if need be.
func (c *Conn) OpenProducer() error {
	_, err := c.call(pulsarpb.Kind_KIND_PRODUCER_OPENED, &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_OPEN_PRODUCER.Enum(), OpenProducer: &pulsarpb.OpenProducer{
		Topic: &c.topic, Producer: onlyID, Request: onlyID, Name: new(producerName),
	}})
	return err
}

// Fill has each message confirmed. dueOf is nil, or gives the zero time, for no delay.
func (c *Conn) Fill(entries int64, dueOf func(number int64) time.Time) (*Filled, error) {
	if err := c.OpenProducer(); err != nil {
		return nil, err
	}
	f := &Filled{From: time.Now()}
	var frames []byte
	for sent := int64(0); f.Entries < entries; {
		if sent == entries || sent-f.Entries > (writesPending-1)*sendsPerWrite {
			if err := c.takeReceipt(f); err != nil {
				return nil, err
			}
			continue
		}
		frames, f.Until = frames[:0], time.Now()
		for end := min(sent+sendsPerWrite, entries); sent < end; sent++ {
			var due time.Time
			if dueOf != nil {
				due = dueOf(sent)
			}
			frames = appendSend(frames, uint64(sent), f.Until, due)
		}
		if _, err := c.socket.Write(frames); err != nil {
			return nil, err
		}
	}
	return f, nil
}

func (c *Conn) takeReceipt(f *Filled) error {
	reply, err := c.await(pulsarpb.Kind_KIND_SEND_RECEIPT)
	if err != nil {
		return err
	}
	if sequence := int64(reply.SendReceipt.GetSequence()); sequence != f.Entries {
		return fmt.Errorf("message %d was confirmed when %d was due", sequence, f.Entries)
	}
	id, _ := pulsarwire.ParseID(reply.SendReceipt.GetId())
	if id == entry.Earliest {
		return ErrRepeat
	}
	f.add(id)
	return nil
}

func appendSend(dst []byte, number uint64, now, due time.Time) []byte {
	metadata := pulsarpb.Metadata{Producer: new(producerName), Sequence: &number, PublishMillis: new(uint64(now.UnixMilli()))}
	if !due.IsZero() {
		metadata.DeliverAtMillis = new(due.UnixMilli())
	}
	encoded, _ := metadata.MarshalVT() // Its required fields are set.
	send := pulsarpb.Command{Kind: pulsarpb.Kind_KIND_SEND.Enum(), Send: &pulsarpb.Send{Producer: onlyID, Sequence: &number}}
	dst = pulsarwire.AppendCommand(dst, &send, batch.ChecksumBytes+4+len(encoded)+PayloadBytes)
	start := len(dst)
	dst = binary.BigEndian.AppendUint32(append(dst, make([]byte, batch.ChecksumBytes)...), uint32(len(encoded)))
	dst = binary.BigEndian.AppendUint64(append(dst, encoded...), number)
	batch.AddChecksum(dst[start:])
	return dst
}
