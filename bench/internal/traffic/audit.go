package traffic

import (
	"encoding/binary"
	"fmt"
)

// PayloadBytes is the size of every message.
const PayloadBytes = 100

// sender tells apart the clients that write to a topic, each numbering from zero.
type sender byte

const (
	steadyClient sender = iota
	newClient
	senderCount
)

// stamp identifies a message within its topic.
type stamp struct {
	sender   sender
	sequence int64
}

func (s stamp) String() string {
	return fmt.Sprintf("message %d of the %s client", s.sequence, [...]string{"steady", "new"}[s.sender])
}

func (s stamp) payload() []byte {
	payload := make([]byte, PayloadBytes)
	payload[0] = byte(s.sender)
	binary.BigEndian.PutUint64(payload[1:], uint64(s.sequence))
	return payload
}

func stampOf(payload []byte) (stamp, error) {
	if len(payload) != PayloadBytes || sender(payload[0]) >= senderCount {
		return stamp{}, fmt.Errorf("a payload of %d bytes arrived that nobody sent", len(payload))
	}
	return stamp{sender(payload[0]), int64(binary.BigEndian.Uint64(payload[1:]))}, nil
}

// audit checks that each confirmed message is stored, and that their first copies are in
// each sender's order. One whose send failed may be anywhere or nowhere.
func audit(confirmed, stored []stamp) (repeats int, err error) {
	firstAt := make(map[stamp]int, len(stored))
	for position, s := range stored {
		if _, seen := firstAt[s]; !seen {
			firstAt[s] = position
		}
	}
	latest := map[sender]stamp{}
	for _, s := range confirmed {
		position, found := firstAt[s]
		if !found {
			return 0, fmt.Errorf("%v was confirmed, and is lost", s)
		}
		if previous, ok := latest[s.sender]; ok && (s.sequence < previous.sequence || position < firstAt[previous]) {
			return 0, fmt.Errorf("%v and %v are out of order", previous, s)
		}
		latest[s.sender] = s
	}
	return len(stored) - len(firstAt), nil
}
