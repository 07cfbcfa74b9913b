package budget

import "sync"

// shareOfFree is how many times what is left for the others one party may hold.
const shareOfFree = 3

// Shares is memory that nobody waits for, and that no party can take all of. It is safe for concurrent use.
type Shares struct {
	pool *Pool

	mu   sync.Mutex
	held map[string]int64
}

// NewShares returns limit bytes, all free.
func NewShares(limit int64) *Shares { return &Shares{pool: NewPool(limit), held: map[string]int64{}} }

// Used is what all parties hold.
func (s *Shares) Used() int64 { return s.pool.Used() }

// HasRoom reports whether a party may be charged more.
func (s *Shares) HasRoom(party string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.held[party] < shareOfFree*(s.pool.limit-s.pool.Used())
}

// Charge always succeeds.
func (s *Shares) Charge(party string, bytes int64) {
	s.note(party, bytes)
	s.pool.Charge(bytes)
}

// Release undoes a Charge.
func (s *Shares) Release(party string, bytes int64) {
	s.note(party, -bytes)
	s.pool.Release(bytes)
}

func (s *Shares) note(party string, change int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held[party] += change; s.held[party] == 0 {
		delete(s.held, party)
	}
}
