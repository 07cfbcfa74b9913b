package message

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestTallyWantsEachOnceAndKeysInOrder(t *testing.T) {
	var firstOfEachKey []uint64
	for sequence := range uint64(Keys) {
		firstOfEachKey = append(firstOfEachKey, Keys-1-sequence)
	}
	for name, c := range map[string]struct {
		before, after []uint64
		keyOrdered    bool
		says          string
	}{
		"keys overtake each other": {nil, []uint64{Keys}, true, "<nil>"},
		"order does not matter":    {[]uint64{Keys}, nil, false, "<nil>"},
		"a key is out of order":    {[]uint64{Keys}, nil, true, "same key"},
		"one comes twice":          {nil, []uint64{3}, false, "twice"},
		"one was never sent":       {nil, []uint64{Keys + 1}, false, "were sent"},
		"one is missing":           {nil, nil, false, "deadline"},
	} {
		tally := NewTally(sequenceBytes, Keys+1, c.keyOrdered)
		for _, sequence := range slices.Concat(c.before, firstOfEachKey, c.after) {
			tally.Record(binary.BigEndian.AppendUint64(nil, sequence))
		}
		ctx, cancel := context.WithCancel(t.Context())
		if c.says == "deadline" {
			ctx, cancel = context.WithTimeout(ctx, time.Millisecond)
		}
		if got := fmt.Sprint(tally.Wait(ctx)); !strings.Contains(got, c.says) {
			t.Errorf("%s: got %s, want %q", name, got, c.says)
		}
		cancel()
	}
}
