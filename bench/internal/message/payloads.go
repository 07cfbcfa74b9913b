// Package message makes numbered payloads and checks that they arrive.
package message

import (
	"crypto/rand"
	"encoding/binary"
)

const (
	sequenceBytes = 8
	// minRingBytes puts repeats further apart than a compressor looks.
	minRingBytes = 16 << 20
)

// Payloads hands out random payloads that start with their sequence number. They
// come from a ring, so that making one costs the client next to nothing.
type Payloads struct {
	ring []byte
	size int
	next uint64
}

// NewPayloads makes payloads that stay untouched until inFlight more are taken.
func NewPayloads(size, inFlight int) *Payloads {
	ring := make([]byte, size*max(inFlight+1, minRingBytes/size))
	_, _ = rand.Read(ring) // It never fails.
	return &Payloads{ring: ring, size: size}
}

// Next returns the next payload. The first is number zero.
func (p *Payloads) Next() []byte {
	start := int(p.next * uint64(p.size) % uint64(len(p.ring)))
	payload := p.ring[start : start+p.size : start+p.size]
	binary.BigEndian.PutUint64(payload, p.next)
	p.next++
	return payload
}

// Taken counts the calls of Next.
func (p *Payloads) Taken() int64 { return int64(p.next) }
