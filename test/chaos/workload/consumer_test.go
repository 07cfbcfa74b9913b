package workload

import (
	"slices"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
)

func TestNoListOfAcksSpansTwoDeliveriesOfABatch(t *testing.T) {
	for _, test := range []struct {
		name string
		// Each id is an entry, and an index in its batch.
		ids         [][2]int32
		wantLengths []int
	}{
		{"each came once", [][2]int32{{6, 0}, {6, 2}, {7, 0}, {5, -1}}, []int{4}},
		{"a whole batch, and then its start", [][2]int32{{6, 0}, {6, 2}, {6, 3}, {7, 0}, {6, 0}, {6, 2}}, []int{4, 2}},
		{"its end, and then its start", [][2]int32{{6, 3}, {6, 4}, {6, 0}, {6, 2}}, []int{2, 2}},
		{"two batches again", [][2]int32{{6, 1}, {7, 1}, {6, 0}, {7, 0}}, []int{2, 2}},
	} {
		var ids []pulsar.MessageID
		for _, id := range test.ids {
			ids = append(ids, pulsar.NewMessageID(1, int64(id[0]), id[1], 0))
		}
		var lengths []int
		for _, list := range splitAtRedeliveries(ids) {
			lengths = append(lengths, len(list))
		}
		if !slices.Equal(lengths, test.wantLengths) {
			t.Errorf("%s: lists of %v, and should be of %v", test.name, lengths, test.wantLengths)
		}
	}
}
