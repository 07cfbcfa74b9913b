package perf

import "encoding/binary"

// A payload starts with a stamp, whose numbers are big-endian:
//
//	0            7         8        16         24                     32
//	| "varvepf" | version | stream | sequence | due, in Unix nanoseconds | filler ...
const (
	// StampBytes is the size of the smallest message.
	StampBytes = 32

	stampMagic = "varvepf\x01"
	// maxSequence is years away at any rate. It keeps sums of gaps in range.
	maxSequence = 1 << 48
)

type stamp struct {
	// stream names messages that stay in order: one producer's for one partition, or for one key.
	stream   uint64
	sequence int64
	dueNanos int64
}

func (s stamp) write(payload []byte) {
	copy(payload, stampMagic)
	binary.BigEndian.PutUint64(payload[8:], s.stream)
	binary.BigEndian.PutUint64(payload[16:], uint64(s.sequence))
	binary.BigEndian.PutUint64(payload[24:], uint64(s.dueNanos))
}

func readStamp(payload []byte) (s stamp, stamped bool) {
	if len(payload) < StampBytes || string(payload[:len(stampMagic)]) != stampMagic {
		return stamp{}, false
	}
	s = stamp{binary.BigEndian.Uint64(payload[8:]), int64(binary.BigEndian.Uint64(payload[16:])), int64(binary.BigEndian.Uint64(payload[24:]))}
	return s, s.sequence >= 0 && s.sequence < maxSequence
}
