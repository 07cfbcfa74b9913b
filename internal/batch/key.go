package batch

import (
	"encoding/binary"
	"math/bits"
)

// KeyHash is a key's slot: the low half of its 32-bit Murmur3 hash with seed 0. Clients that
// ask for ranges of slots compute the same.
func KeyHash(key []byte) uint16 {
	scramble := func(word uint32) uint32 { return bits.RotateLeft32(word*0xcc9e2d51, 15) * 0x1b873593 }
	var hash uint32
	size := uint32(len(key))
	for ; len(key) >= 4; key = key[4:] {
		hash = bits.RotateLeft32(hash^scramble(binary.LittleEndian.Uint32(key)), 13)*5 + 0xe6546b64
	}
	var tail [4]byte
	copy(tail[:], key)
	hash ^= scramble(binary.LittleEndian.Uint32(tail[:])) ^ size
	hash = (hash ^ hash>>16) * 0x85ebca6b
	hash = (hash ^ hash>>13) * 0xc2b2ae35
	return uint16(hash ^ hash>>16)
}
