package lean

import (
	"errors"
	"testing"

	"github.com/varve-io/varve/bench/internal/message"
)

func TestTheConsumerNoticesGapsRepeatsAndDamage(t *testing.T) {
	consume := func(entry []byte) error {
		arrivals := message.NewArrivals(PayloadBytes, nil)
		messages, err := recordEntry(entry, arrivals)
		return errors.Join(err, arrivals.Wait(t.Context(), int64(messages)))
	}
	withEntryMetadata := append([]byte{0x0e, 0x02, 0, 0, 0, 2, 8, 1}, batchOf(t, 0, 1)...)
	if err := errors.Join(consume(batchOf(t, 0, 1, 2)), consume(withEntryMetadata)); err != nil {
		t.Error(err)
	}
	damaged := batchOf(t, 0, 1)
	damaged[2]++
	for name, entry := range map[string][]byte{"a gap": batchOf(t, 0, 2), "a repeat": batchOf(t, 0, 0), "damage": damaged, "nothing": nil} {
		if consume(entry) == nil {
			t.Errorf("%s passed", name)
		}
	}
}
