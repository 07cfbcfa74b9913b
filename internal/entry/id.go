// Package entry defines how a topic's entries are named and the envelope that
// the broker puts in front of a producer's bytes.
package entry

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
)

// LedgerID names a ledger. Ids start at 1, are never reused, and grow along a topic.
type LedgerID int64

// ID is the name that clients know an entry by.
type ID struct {
	Ledger LedgerID
	Entry  int64
}

// Earliest orders before every stored entry.
var Earliest = ID{Ledger: -1, Entry: -1}

func (id ID) String() string { return fmt.Sprintf("%d:%d", id.Ledger, id.Entry) }

// Pulsar's clients ask for a message again by its ledger and entry alone. So where a batch's members must be told
// apart, each is sent with an entry id of its own. Those keep their order, and follow every id that is stored in their ledger.
const (
	apartBit   = 1 << 62
	memberBits = 21
	// Whole is the member that stands for all of an entry.
	Whole = -1
)

// Apart is the id under which a member of the entry, or the Whole, is sent.
func (id ID) Apart(member int) ID {
	if id.Entry = apartBit | id.Entry<<memberBits; member != Whole {
		id.Entry += int64(member) + 2
	}
	return id
}

// Stored undoes Apart, and takes any other id as it is. Clients acknowledge "the entry before this one" by subtracting 1.
func (id ID) Stored() (stored ID, member int, wasApart bool) {
	if id.Entry < apartBit-1 || id.Entry == math.MaxInt64 {
		return id, Whole, false
	}
	const last = 1<<memberBits - 1
	stored = ID{id.Ledger, (id.Entry - apartBit) >> memberBits}
	switch low := int(id.Entry & last); low {
	case 0, last:
		return stored, Whole, true
	case 1:
		return ID{id.Ledger, stored.Entry - 1}, Whole, true
	default:
		return stored, low - 2, true
	}
}

// Addressee is what Envelope.For has for a subscription. It is never zero.
func Addressee(subscription string) uint64 {
	sum := sha256.Sum256([]byte(subscription))
	return binary.BigEndian.Uint64(sum[:]) | 1
}
