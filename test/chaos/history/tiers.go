package history

// Tiers is where the ledgers were, and what the offload store held, at one time.
type Tiers struct {
	Ledgers []Ledger
	// Recorded has the keys of the objects that etcd knows of, and Objects those in the bucket.
	Recorded, Objects []string
	// Unfinished has the keys of multipart uploads.
	Unfinished []string
}

// Ledger is one of a topic's.
type Ledger struct {
	Topic       string
	ID, Entries int64
	Open        bool
	// Released means that only an object has it.
	Released bool
}
