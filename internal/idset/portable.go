package idset

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// A stored set is in Roaring's portable 64-bit form, little-endian:
//
//	u64  buckets, and for each, in order:
//	u32    the members' high half
//	u32    12346, and u32 containers; or 12347 | (containers-1)<<16, and a bit for each that is of runs
//	...    u16 key and u16 members-1 for each container, in order
//	...    u32 offset for each, unless there are runs and fewer than four containers
//	...    each container: u16 count and that many of u16 start, u16 length-1; or u16 members, in order; or past 4,096 of those, 8 KiB of bits
const (
	cookieWithoutRuns, cookieWithRuns = 12346, 12347
	leastWithOffsets                  = 4
	maxArrayMembers                   = 4096
	containerMembers                  = 1 << 16
)

// skipPortable takes time in proportion to its input. The library allocates whatever a count says, and
// later panics on what is out of order. Its own Validate comes too late, and is quadratic in the runs.
func skipPortable(data []byte) (rest []byte, isSound bool) {
	in := portable{rest: data}
	buckets := in.number(8)
	for least := uint64(0); buckets > 0; buckets-- {
		high := in.number(4)
		if high < least || !in.bucket() {
			return nil, false
		}
		least = high + 1
	}
	return in.rest, !in.short
}

// portable gives nothing, or zero, once it has run short.
type portable struct {
	rest  []byte
	short bool
}

func (p *portable) take(bytes uint64) (taken []byte) {
	if p.short = p.short || bytes > uint64(len(p.rest)); !p.short {
		taken, p.rest = p.rest[:bytes], p.rest[bytes:]
	}
	return taken
}

func (p *portable) number(bytes uint64) uint64 {
	var padded [8]byte
	copy(padded[:], p.take(bytes))
	return binary.LittleEndian.Uint64(padded[:])
}

func u16(of []byte, i int) int { return int(binary.LittleEndian.Uint16(of[2*i:])) }

func (p *portable) bucket() bool {
	var containers uint64
	var ofRuns []byte
	if cookie := p.number(4); cookie == cookieWithoutRuns {
		containers = p.number(4)
	} else if cookie&0xffff == cookieWithRuns {
		containers = cookie>>16 + 1
		ofRuns = p.take((containers + 7) / 8)
	}
	headers := p.take(4 * containers)
	if ofRuns == nil || containers >= leastWithOffsets {
		p.take(4 * containers)
	}
	for i := 0; i < int(containers) && !p.short; i++ {
		if i > 0 && u16(headers, 2*i) <= u16(headers, 2*i-2) || !p.container(u16(headers, 2*i+1)+1, ofRuns != nil && ofRuns[i/8]>>(i%8)&1 != 0) {
			return false
		}
	}
	return containers > 0 && !p.short
}

func (p *portable) container(members int, isOfRuns bool) bool {
	found, next := 0, 0
	switch {
	case isOfRuns:
		for run := range slices.Chunk(p.take(4*p.number(2)), 4) {
			if u16(run, 0) < next {
				return false
			}
			found, next = found+u16(run, 1)+1, u16(run, 0)+u16(run, 1)+1
		}
	case members > maxArrayMembers:
		for word := range slices.Chunk(p.take(containerMembers/8), 8) {
			found += bits.OnesCount64(binary.LittleEndian.Uint64(word))
		}
	default:
		for member := range slices.Chunk(p.take(2*uint64(members)), 2) {
			if u16(member, 0) < next {
				return false
			}
			found, next = found+1, u16(member, 0)+1
		}
	}
	return found == members && next <= containerMembers
}
