package entry

import "testing"

func TestIDsOfMembersKeepTheirOrderAndLeadBack(t *testing.T) {
	last := ID{7, 1 << 40}
	for _, stored := range []ID{{7, 0}, {7, 1}, {7, 1 << 40}} {
		for _, member := range []int{Whole, 0, 1, 1<<20 - 1} {
			sent := stored.Apart(member)
			if id, got, apart := sent.Stored(); id != stored || got != member || !apart || sent.Entry <= last.Entry {
				t.Fatalf("member %d of %v is %v, after %v, and leads to %d of %v", member, stored, sent, last, got, id)
			}
			if id, got, _ := (ID{7, sent.Entry - 1}).Stored(); member <= 0 && (id.Entry != stored.Entry-1 || got != Whole) {
				t.Fatalf("before member %d of %v is %d of %v", member, stored, got, id)
			}
			last = sent
		}
	}
}
