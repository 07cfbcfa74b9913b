package queuewire

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"reflect"
	"testing"
	"time"

	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/testkit/frugal"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

// wantBothFormsToKeep takes settings that have been checked.
func wantBothFormsToKeep(t *testing.T, s *queue.Settings) {
	t.Helper()
	fromJSON, jsonErr := JSONOf(s).Parse()
	fromProto, protoErr := FromProto(ProtoOf(s))
	if err := cmp.Or(jsonErr, protoErr); err != nil || !maps.Equal(fromJSON.Properties(), s.Properties()) || !maps.Equal(fromProto.Properties(), s.Properties()) {
		t.Fatalf("%+v becomes %+v in JSON, and %+v in protobuf: %v", s, fromJSON, fromProto, err)
	}
	if stored, err := queue.Parse(s.Properties()); err != nil {
		t.Fatalf("%+v is stored as %+v: %v", s, stored, err)
	}
}

func FuzzSettings(f *testing.F) {
	seed := &queue.Settings{
		Bindings:   []queue.Binding{queue.Key("k"), queue.Pattern("a.#"), queue.All(queue.Is("a", ""), queue.Has("b")), queue.Any(queue.Has("c"))},
		DeadLetter: "d", MaxDeliveries: 3, Backoff: time.Second, TTL: time.Hour, MaxBytes: 5, Overflow: queue.RefusePublishers,
	}
	inJSON, _ := json.Marshal(JSONOf(seed))
	inProto, _ := ProtoOf(seed).MarshalVT()
	f.Add(inJSON)
	f.Add(inProto)
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var s *queue.Settings
		var err error
		frugal.Check(t, len(encoded), 0, func() {
			var j Settings
			var q varvev1.Queue
			if json.Unmarshal(encoded, &j) == nil {
				s, err = j.Parse()
			} else if err = q.UnmarshalVT(encoded); err == nil {
				s, err = FromProto(&q)
			}
		})
		if err == nil {
			wantBothFormsToKeep(t, s)
		}
	})
}

func FuzzSearch(f *testing.F) {
	f.Add(Search{Key: new(""), Conditions: []queue.Condition{queue.Is("a=%", "b="), queue.Has("c")}, Since: time.UnixMilli(5), Until: time.UnixMilli(9)}.Query().Encode())
	f.Fuzz(func(t *testing.T, text string) {
		query, _ := url.ParseQuery(text)
		var s Search
		var err error
		if frugal.Check(t, len(text), 0, func() { s, err = ParseSearch(query) }); err != nil {
			return
		}
		if again, err := ParseSearch(s.Query()); err != nil || !reflect.DeepEqual(again, s) {
			t.Fatalf("%+v is read back as %+v: %v", s, again, err)
		}
	})
}
