package pulsar

import (
	"bufio"
	"crypto/tls"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
)

const (
	// maxQueuedBytes stops deliveries to a connection. They resume at half of it.
	maxQueuedBytes = 1 << 20
	// maxReplyBytes of replies that the writer has not begun on stops the connection being read.
	maxReplyBytes = 256 << 10
	// A payload below copyBelowBytes is cheaper to copy than to give a buffer of its own.
	copyBelowBytes = 512
	// writeBytes is the step in which memory is released and progress is seen.
	writeBytes = 256 << 10
)

// outbox queues frames for a socket, and never blocks whoever adds them. It has a
// goroutine only while there is something to write.
type outbox struct {
	socket  net.Conn
	memory  *budget.Pool
	onError func(error)
	writer  sync.WaitGroup
	// queued counts all that is not yet written, and writes the steps taken.
	queued, writes atomic.Int64

	mu         sync.Mutex
	buffers    [][]byte
	tail       []byte // Small things, after buffers.
	replyBytes int
	taken      chan struct{} // Set while the reader waits for replyBytes to fall.
	stalled    map[*attachment]struct{}
	writing    bool
	closed     bool
}

func newOutbox(socket net.Conn, memory *budget.Pool, onError func(error)) *outbox {
	return &outbox{socket: socket, memory: memory, onError: onError}
}

func (o *outbox) send(command *pulsarpb.Command) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.replyBytes += o.add(pulsarwire.AppendCommand(o.roomyTail(), command, 0), nil)
}

func (o *outbox) sendReceipt(receipt pulsarwire.Receipt) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.replyBytes += o.add(pulsarwire.AppendReceipt(o.roomyTail(), receipt), nil)
}

// sendDelivery shares a large payload with the cache and with other consumers.
func (o *outbox) sendDelivery(delivery pulsarwire.Delivery, payload []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	tail := pulsarwire.AppendDelivery(o.roomyTail(), delivery, len(payload))
	if len(payload) < copyBelowBytes {
		tail, payload = append(tail, payload...), nil
	}
	o.add(tail, payload)
}

// roomyTail spares the first frames of a burst from each growing it.
func (o *outbox) roomyTail() []byte {
	if cap(o.tail) == 0 {
		return make([]byte, 0, 512)
	}
	return o.tail
}

// add takes the tail with a frame appended, and the payload that follows it.
func (o *outbox) add(tail, payload []byte) (bytes int) {
	if o.closed {
		return 0
	}
	bytes, o.tail = len(tail)-len(o.tail)+len(payload), tail
	if len(payload) > 0 || len(tail) >= writeBytes {
		o.sealTail()
		for part := range slices.Chunk(payload, writeBytes) {
			o.buffers = append(o.buffers, part)
		}
	}
	o.memory.Charge(int64(bytes))
	o.queued.Add(int64(bytes))
	if !o.writing {
		o.writing = true
		o.writer.Go(o.write)
	}
	return bytes
}

func (o *outbox) sealTail() {
	if len(o.tail) > 0 {
		o.buffers, o.tail = append(o.buffers, o.tail), o.tail[len(o.tail):]
	}
}

// hasRoomFor resumes the consumer later if it says no.
func (o *outbox) hasRoomFor(consumer *attachment) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return false
	}
	if o.queued.Load() < maxQueuedBytes {
		return true
	}
	if o.stalled == nil {
		o.stalled = map[*attachment]struct{}{}
	}
	o.stalled[consumer] = struct{}{}
	return false
}

// replyBacklog returns nil, or something to wait for before reading more requests.
func (o *outbox) replyBacklog() <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.replyBytes < maxReplyBytes {
		return nil
	}
	o.taken = make(chan struct{})
	return o.taken
}

func (o *outbox) write() {
	loop.GrowStack()
	var failed error
	for buffers := o.take(); buffers != nil; buffers = o.take() {
		for len(buffers) > 0 {
			count, bytes := 0, 0
			for ; count < len(buffers) && bytes < writeBytes; count++ {
				bytes += len(buffers[count])
			}
			if failed == nil {
				if failed = o.writeStep(buffers[:count]); failed != nil {
					o.stopTaking()
					o.onError(failed)
				}
			}
			buffers = buffers[count:]
			o.written(bytes)
		}
	}
}

// records gathers small frames, each of which would be a TLS record and a system call.
var records = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 64<<10) }}

func (o *outbox) writeStep(step net.Buffers) error {
	if _, secured := o.socket.(*tls.Conn); !secured {
		_, err := step.WriteTo(o.socket)
		return err
	}
	gathered := records.Get().(*bufio.Writer)
	defer records.Put(gathered)
	gathered.Reset(o.socket)
	defer gathered.Reset(nil)
	_, _ = step.WriteTo(gathered) // Flush reports it.
	return gathered.Flush()
}

// take returns all that is queued, or nil, after which the writer must exit.
func (o *outbox) take() [][]byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.sealTail()
	buffers := o.buffers
	o.buffers, o.replyBytes = nil, 0
	if o.taken != nil {
		close(o.taken)
		o.taken = nil
	}
	if o.writing = buffers != nil; !o.writing {
		o.tail = nil
	}
	return buffers
}

func (o *outbox) written(bytes int) {
	o.writes.Add(1)
	o.memory.Release(int64(bytes))
	o.mu.Lock()
	var resumed map[*attachment]struct{}
	if o.queued.Add(-int64(bytes)) <= maxQueuedBytes/2 {
		resumed, o.stalled = o.stalled, nil
	}
	o.mu.Unlock()
	for consumer := range resumed {
		consumer.resume()
	}
}

func (o *outbox) stopTaking() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
}

// close waits until what is queued is written, or the socket's deadline passes.
func (o *outbox) close() {
	o.stopTaking()
	o.writer.Wait()
}
