package budget

// Budget divides a broker's memory for messages. Writes and deliveries each have
// a ceiling, so that neither can starve the other: a paused producer's memory
// comes back through the disk alone. The cache gets what they leave.
type Budget struct {
	// Writes holds entries from the socket until they are confirmed.
	Writes *Pool
	// Lag holds confirmed entries until their last bookie has answered. Producers wait while it is full.
	Lag *Pool
	// Deliveries holds entries being read from storage or waiting for a socket.
	Deliveries *Pool
	// Held holds entries that a quota keeps waiting, by tenant.
	Held *Shares
	// Placed is the part of Writes, by tenant, for topics with a quorum or bookies of their own.
	// Those can stall while all others could go on.
	Placed *Shares
	// Opened holds batches that have been decoded for queues.
	Opened *Pool
	// Moves holds entries on their way to other topics. Those can stall while deliveries could go on.
	Moves *Pool

	limit int64
}

// New divides limit bytes: up to half for writes, a quarter for deliveries, and an eighth for each of the others.
func New(limit int64) *Budget {
	return &Budget{
		Writes: NewPool(limit / 2), Lag: NewPool(limit / 8), Deliveries: NewPool(limit / 4), Held: NewShares(limit / 8), Placed: NewShares(limit / 4),
		Opened: NewPool(limit / 8), Moves: NewPool(limit / 8), limit: limit,
	}
}

// Limit is the whole budget.
func (b *Budget) Limit() int64 { return b.limit }

// Spare is what the cache may hold now.
func (b *Budget) Spare() int64 {
	return b.limit - b.Writes.Used() - b.Lag.Used() - b.Deliveries.Used() - b.Held.Used() - b.Opened.Used() - b.Moves.Used()
}

// OnShrink names what to call when Spare has fallen. Call it before the budget is in use.
func (b *Budget) OnShrink(yield func()) {
	for _, pool := range []*Pool{b.Writes, b.Lag, b.Deliveries, b.Held.pool, b.Opened, b.Moves} {
		pool.grew = yield
	}
}
