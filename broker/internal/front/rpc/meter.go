package rpc

import (
	"cmp"
	"context"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/protoparts"
)

const (
	// maxParts bounds the messages, properties and ids of a request. It lets 10,000 messages have twenty properties each.
	maxParts = 250_000
	// partBytes is about what each takes once decoded. Those of a request of up to uncountedBytes go uncounted.
	partBytes, uncountedBytes = 192, maxPostedBytes
	// prefixBytes come before each of gRPC's messages.
	prefixBytes = 5
	// Health checks and reflection take no credentials, so a connection has few of those calls, and each holds little.
	maxPublicCalls, maxPublicBytes = 100, 16 << 10
)

var (
	errTooManyParts = refusal.New(refusal.TooLarge, "the request has more than %d messages, properties and ids, which is the limit", maxParts)
	errPublicCalls  = refusal.New(refusal.TooOften, "a connection has at most %d health checks and calls of reflection at once", maxPublicCalls)
	errPublicBytes  = refusal.New(refusal.TooLarge, "a request of a health check or of reflection has at most %d bytes", maxPublicBytes)
)

// meter counts what one connection's calls hold, from the frames that pass.
type meter struct {
	intake *intake
	socket net.Conn
	// held is written under mu, and so is refused, which is a part of it.
	held, refused atomic.Int64
	closed        atomic.Bool

	// The reading goroutine owns these four, and the writing one out.
	in frames
	// paused is how long it has waited for room since the broker last had plenty.
	paused time.Duration
	// latest is the call whose headers came last, and latestID its stream.
	latest   *account
	latestID uint32
	out      frames

	mu sync.Mutex
	// open has the calls that gRPC keeps data for, by stream.
	open   map[uint32]*account
	public int
}

func newMeter(in *intake, socket net.Conn) *meter {
	return &meter{intake: in, socket: socket, in: frames{skip: prefaceBytes}, open: map[uint32]*account{}}
}

// account is what one call holds. The meter's lock guards it.
type account struct {
	meter *meter
	// unread has come and not been received, and working is the request that was received last.
	unread, working int64
	// off means that gRPC has dropped the stream, and served that its handler has returned.
	off, served, public bool
	// end is nil until there is a handler.
	end       context.CancelCauseFunc
	refusedAt time.Time
	// refused is what it still holds of what it did when it was last refused.
	refused int64
}

// add needs the lock.
func (a *account) add(to *int64, bytes int64) {
	if bytes == 0 {
		return
	}
	m := a.meter
	if *to += bytes; a.refused > a.bytes() {
		a.markRefused()
	}
	m.intake.held.Add(bytes)
	if now := m.held.Add(bytes); now > lightBytes != (now-bytes > lightBytes) {
		m.intake.setHeavy(m, now > lightBytes)
	}
}

// markRefused needs the lock.
func (a *account) markRefused() {
	a.meter.refused.Add(a.bytes() - a.refused)
	a.refused = a.bytes()
}

// arrived stops after a new call's headers, so that the call is still the latest when gRPC announces it.
func (m *meter) arrived(p []byte) (taken int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for taken < len(p) {
		used, f, ended := m.in.next(p[taken:])
		switch taken += used; {
		case !ended:
		case f.kind == frameData:
			if a := m.open[f.stream]; a != nil {
				a.add(&a.unread, int64(f.bytes))
				a.checkPublic()
			}
		case f.kind == frameReset:
			m.drop(f.stream)
		case f.endsHeaders() && f.stream > m.latestID:
			if m.latest, m.latestID = (&account{meter: m, off: m.closed.Load()}), f.stream; !m.latest.off {
				m.open[f.stream] = m.latest
			}
			return taken
		}
	}
	return taken
}

func (m *meter) leaving(p []byte) {
	for len(p) > 0 {
		used, f, ended := m.out.next(p)
		if p = p[used:]; ended && f.endsCall() {
			m.mu.Lock()
			m.drop(f.stream)
			m.mu.Unlock()
		}
	}
}

// drop needs the lock.
func (m *meter) drop(stream uint32) {
	if a := m.open[stream]; a != nil {
		delete(m.open, stream)
		a.off = true
		a.add(&a.unread, -a.unread)
	}
}

func (m *meter) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed.Store(true)
	for stream := range m.open {
		m.drop(stream)
	}
}

// refuseLargest takes what it frees off the bytes that are wanted. It reports whether a call that was refused earlier still
// holds its memory, as when its client reads nothing.
func (m *meter) refuseLargest(wanted *int64) (stuck bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, a := range slices.SortedFunc(maps.Values(m.open), func(a, b *account) int { return cmp.Compare(b.bytes(), a.bytes()) }) {
		// Light calls free little, so they go only until the connection can be read again.
		spared := a.bytes() <= lightBytes && a.refusedAt.IsZero() && m.intake.hasRoomFor(m)
		if *wanted <= 0 || a.bytes() == 0 || spared {
			continue
		}
		*wanted -= a.bytes()
		if a.markRefused(); a.refusedAt.IsZero() {
			a.refusedAt = time.Now()
		}
		if stuck = stuck || time.Since(a.refusedAt) > leaveWithin; a.end != nil {
			a.end(m.intake.errFull())
		}
	}
	return stuck
}

func (a *account) bytes() int64 { return a.unread + a.working }

// checkPublic needs the lock.
func (a *account) checkPublic() {
	if a.public && a.unread > maxPublicBytes+prefixBytes {
		a.end(errPublicBytes)
	}
}

// begin takes how to end the call with a reason. finish must follow, even if it fails.
func (a *account) begin(public bool, end context.CancelCauseFunc) error {
	m := a.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	if !a.refusedAt.IsZero() {
		end(m.intake.errFull())
	}
	if a.public, a.end = public, end; !public {
		return nil
	} else if m.public++; m.public > maxPublicCalls {
		return errPublicCalls
	}
	a.checkPublic()
	return nil
}

func (a *account) finish() {
	m := a.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	if a.served = true; a.public {
		m.public--
	}
	a.add(&a.working, -a.working)
}

// rest is for when the last request has been dealt with.
func (a *account) rest() {
	a.meter.mu.Lock()
	defer a.meter.mu.Unlock()
	a.add(&a.working, -a.working)
}

// vet counts a request as it is about to be decoded.
func (a *account) vet(of protoreflect.MessageDescriptor, encoded []byte) error {
	m, parts := a.meter, 0
	if len(encoded) > uncountedBytes {
		if parts = protoparts.Count(of, encoded, maxParts); parts > maxParts {
			return errTooManyParts
		}
	}
	decoded := int64(parts * partBytes)
	m.mu.Lock()
	defer m.mu.Unlock()
	if decoded > lightBytes && m.intake.held.Load()+decoded > 2*m.intake.limit.Load() {
		return m.intake.errFull()
	}
	if !a.served {
		a.add(&a.working, int64(len(encoded))+decoded)
	}
	if !a.off {
		a.add(&a.unread, -min(a.unread, int64(prefixBytes+len(encoded))))
	}
	return nil
}
