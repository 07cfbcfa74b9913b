package dispatch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/internal/entry"
)

const (
	slots = 1 << 16
	// keylessSlot is where Pulsar puts messages with no key: that of the key NONE_KEY.
	keylessSlot = 48803
)

// KeyRange is the slots from First to Last, both included.
type KeyRange struct{ First, Last int32 }

// KeyPolicy is which keys a consumer wants. The zero value takes a share.
type KeyPolicy struct {
	// Sticky takes Ranges, and no others. On a subscription that is not shared, it skips other keys.
	Sticky bool
	Ranges []KeyRange
	// OutOfOrder lets a key move to another consumer while the last still holds some of it.
	OutOfOrder bool
}

// Check reports ranges that no consumer can have.
func (p KeyPolicy) Check() error {
	if p.Sticky && len(p.Ranges) == 0 {
		return errors.New("it asks for no range of keys")
	}
	last := int32(-1)
	for _, r := range slices.SortedFunc(slices.Values(p.Ranges), func(a, b KeyRange) int { return cmp.Compare(a.First, b.First) }) {
		if r.First <= last || r.Last < r.First || r.Last >= slots {
			return fmt.Errorf("keys %d-%d are not a range within 0-%d, or overlap its others", r.First, r.Last, slots-1)
		}
		last = r.Last
	}
	return nil
}

func (p KeyPolicy) wants(slot uint16) bool {
	return !p.Sticky || slices.ContainsFunc(p.Ranges, func(r KeyRange) bool { return r.First <= int32(slot) && int32(slot) <= r.Last })
}

func slotOf(e *entry.Entry) uint16 {
	if e.Keyed {
		return e.KeyHash
	}
	return keylessSlot
}

// keys is who has each slot of a Key_Shared subscription.
type keys struct {
	policy KeyPolicy  // The first consumer's.
	ranges []keyRange // In order, with no overlap.
	// holders is who holds entries of a slot. A new owner gets none until they are acknowledged or
	// given back, and those that come meanwhile are blocked. So are those of a slot with no owner.
	holders map[uint16]holder
	blocked map[uint16]*roaring64.Bitmap
}

type keyRange struct {
	KeyRange
	owner *Consumer
}

type holder struct {
	by *Consumer
	// withheld counts entries that no consumer has, and that later ones must not pass.
	entries, withheld int
}

func (k *keys) add(c *Consumer) error {
	if len(k.ranges) == 0 {
		k.policy, k.holders = c.Keys, map[uint16]holder{}
	}
	if c.Keys.Sticky != k.policy.Sticky || c.Keys.OutOfOrder != k.policy.OutOfOrder {
		return &Conflict{With: k.ranges[0].owner, reason: "already has a consumer, with another policy for keys"}
	}
	if !c.Keys.Sticky {
		return k.split(c)
	}
	ranges := slices.Clone(k.ranges)
	for _, r := range c.Keys.Ranges {
		ranges = append(ranges, keyRange{r, c})
	}
	slices.SortFunc(ranges, func(a, b keyRange) int { return cmp.Compare(a.First, b.First) })
	for i := 1; i < len(ranges); i++ {
		if a, b := ranges[i-1], ranges[i]; b.First <= a.Last {
			if a.owner == c {
				a, b = b, a
			}
			reason := fmt.Sprintf("has given keys %d-%d to consumer %q, and they overlap %d-%d", a.First, a.Last, a.owner.Name, b.First, b.Last)
			return &Conflict{With: a.owner, OverKeys: true, reason: reason}
		}
	}
	k.ranges = ranges
	return nil
}

// split gives a newcomer the lower half of the widest range. The bounds are Pulsar's, whose
// ranges end at 65,536 and start after 0, except that the first has slot 0 too.
func (k *keys) split(c *Consumer) error {
	if len(k.ranges) == 0 {
		k.ranges = []keyRange{{KeyRange{0, slots}, c}}
		return nil
	}
	width := func(r keyRange) int32 { return r.Last - max(r.First-1, 0) }
	widest := 0
	for i, r := range k.ranges {
		if width(r) > width(k.ranges[widest]) {
			widest = i
		}
	}
	whole := k.ranges[widest]
	if width(whole) < 2 {
		return errors.New("every key has a consumer of its own")
	}
	middle := whole.Last - width(whole)/2
	k.ranges[widest].First = middle + 1
	k.ranges = slices.Insert(k.ranges, widest, keyRange{KeyRange{whole.First, middle}, c})
	return nil
}

// remove gives a leaver's range to its neighbour, unless consumers choose their own.
func (k *keys) remove(c *Consumer) {
	isLeaver := func(r keyRange) bool { return r.owner == c }
	if i := slices.IndexFunc(k.ranges, isLeaver); !k.policy.Sticky && i+1 < len(k.ranges) {
		k.ranges[i+1].First = k.ranges[i].First
	} else if !k.policy.Sticky && i > 0 {
		k.ranges[i-1].Last = k.ranges[i].Last
	}
	k.ranges = slices.DeleteFunc(k.ranges, isLeaver)
}

// owner is nil for a slot that no sticky consumer has asked for.
func (k *keys) owner(slot uint16) *Consumer {
	i, _ := slices.BinarySearchFunc(k.ranges, int32(slot), func(r keyRange, slot int32) int { return cmp.Compare(r.Last, slot) })
	if i == len(k.ranges) || k.ranges[i].First > int32(slot) {
		return nil
	}
	return k.ranges[i].owner
}

// receiver is who may be sent a slot's next entry, if anybody.
func (k *keys) receiver(slot uint16) *Consumer {
	owner := k.owner(slot)
	if h, held := k.holders[slot]; held && (h.withheld > 0 || h.by != owner) {
		return nil
	}
	return owner
}

func (k *keys) block(slot uint16, n entry.Number) {
	if k.blocked == nil {
		k.blocked = map[uint16]*roaring64.Bitmap{}
	}
	if k.blocked[slot] == nil {
		k.blocked[slot] = roaring64.New()
	}
	k.blocked[slot].Add(uint64(n))
}

func (k *keys) hold(c *Consumer, slot uint16, withheld bool) {
	if k.policy.OutOfOrder {
		return
	}
	h := k.holders[slot]
	if withheld {
		h.withheld++
	} else {
		h.by, h.entries = c, h.entries+1
	}
	k.holders[slot] = h
}

func (k *keys) release(slot uint16, withheld bool) {
	h := k.holders[slot]
	if withheld {
		h.withheld--
	} else {
		h.entries--
	}
	if h.entries <= 0 && h.withheld <= 0 {
		delete(k.holders, slot)
	} else if k.holders[slot] = h; !withheld || k.receiver(slot) == nil {
		return
	}
	if blocked := k.blocked[slot]; blocked != nil && k.owner(slot) != nil {
		k.owner(slot).queue.Or(blocked)
		delete(k.blocked, slot)
	}
}
