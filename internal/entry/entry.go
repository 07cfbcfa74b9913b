package entry

// Number is an entry's place in its topic. Numbers start at 0 and run across
// ledgers without a gap, which keeps sets of them small.
type Number int64

// Entry is a confirmed entry of a topic. Its payload is shared and must not be changed.
type Entry struct {
	ID     ID
	Number Number
	Envelope
	Payload []byte
	// InBlock means that the payload keeps a much larger buffer alive.
	InBlock bool
}

// Sparse is what compaction has left of the entries from Start, up to and not including End.
type Sparse struct {
	Start, End Number
	Entries    []Thinned
}

// Thinned is an entry of which only some members may be left.
type Thinned struct {
	Entry
	// Left is nil if all are.
	Left Members
}
