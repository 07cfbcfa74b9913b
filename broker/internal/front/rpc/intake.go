package rpc

import (
	"cmp"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/broker/internal/refusal"
)

const (
	// leastIntakeBytes has room for the largest request, decoded.
	leastIntakeBytes = 64 << 20
	// A connection that holds no more than lightBytes is never paused.
	lightBytes = 64 << 10
	// pauseFor is how long a connection waits for room, at once or bit by bit, before calls are refused to make some.
	pauseFor = time.Second
	// leaveWithin is how long a refused call may go on holding memory before its connection is closed.
	leaveWithin = 5 * time.Second
)

// intake bounds the requests that all connections have brought, and that the broker has not finished with.
//
// gRPC bounds those only for each stream, and reads a connection however much its streams hold. So past the
// limit, a connection that holds more than an even share is not read, and past twice the limit only light
// ones are. That alone could last for ever, since all of it may be requests that have come in part. So after
// a while the largest calls of the largest connections are refused.
type intake struct {
	limit, held atomic.Int64
	logger      *slog.Logger

	mu       sync.Mutex
	heavy    map[*meter]struct{}
	relieved time.Time
}

func newIntake(logger *slog.Logger) *intake {
	in := &intake{logger: logger, heavy: map[*meter]struct{}{}}
	in.limit.Store(leastIntakeBytes)
	return in
}

func (in *intake) errFull() error {
	return refusal.New(refusal.TooOften, "this broker holds %d bytes of gRPC requests, which is the limit; try again", in.limit.Load())
}

func (in *intake) setHeavy(m *meter, heavy bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if heavy {
		in.heavy[m] = struct{}{}
	} else {
		delete(in.heavy, m)
	}
}

// excess is what is held beyond three quarters of the limit.
func (in *intake) excess() int64 { return in.held.Load() - in.limit.Load()*3/4 }

// hasRoomFor leaves out what refused calls held. They let go once their last words are sent, which may need the connection to be read.
func (in *intake) hasRoomFor(m *meter) bool {
	all, limit, own := in.held.Load(), in.limit.Load(), m.held.Load()-m.refused.Load()
	if all <= limit || own <= lightBytes {
		return true
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	return all <= 2*limit && own*int64(len(in.heavy)) <= limit
}

// awaitRoom runs on a connection's reading goroutine.
func (in *intake) awaitRoom(m *meter) {
	const step = 5 * time.Millisecond
	// Pauses add up over reads. Otherwise calls that drain slowly would set the pace of all on their connection.
	if m.paused > 0 && in.excess() <= 0 {
		m.paused = 0
	}
	// Steps are counted, so that a frozen process blames no client.
	for !in.hasRoomFor(m) && !m.closed.Load() {
		time.Sleep(step)
		if m.paused += step; m.paused%pauseFor == 0 {
			in.relieve()
		}
	}
}

// relieve refuses calls until a quarter of the limit is due to be free.
func (in *intake) relieve() {
	type holder struct {
		*meter
		bytes int64
	}
	var holders []holder
	in.mu.Lock()
	if time.Since(in.relieved) > pauseFor/2 {
		in.relieved = time.Now()
		for m := range in.heavy {
			holders = append(holders, holder{m, m.held.Load()})
		}
	}
	in.mu.Unlock()
	slices.SortFunc(holders, func(a, b holder) int { return cmp.Compare(b.bytes, a.bytes) })
	wanted := in.excess()
	for i := 0; i < len(holders) && wanted > 0; i++ {
		if m := holders[i]; m.refuseLargest(&wanted) {
			in.logger.Warn("closing a connection", "client", m.socket.RemoteAddr().String(), "reason", "it sits on gRPC requests while others wait for the memory")
			wanted -= m.held.Load() - m.refused.Load() // Its other calls go too.
			m.close()
			_ = m.socket.Close()
		}
	}
}
