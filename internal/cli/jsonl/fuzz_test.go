package jsonl

import (
	"maps"
	"reflect"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/testkit/frugal"
)

func FuzzLine(f *testing.F) {
	for _, content := range []Content{
		{}, {Payload: []byte("\xff"), Key: "\xfe", OrderingKey: "\xfd"},
		{Payload: []byte("a\x1b\U0001f600\u202e"), Key: "k", OrderingKey: "o", Properties: map[string]string{"a": "b"}, EventTime: time.UnixMilli(1500)},
	} {
		f.Add((&Stored{Content: content, Topic: "t", ID: "1:2", BatchIndex: new(0), Decoded: []byte("{}")}).Append(nil))
	}
	f.Add([]byte(`{"payload": {"a": [1]}, "key": 1.50, "properties": {"\ud83d\ude00": true, "b": null}, "delay": "1d", "ttl": "5s"}`))
	f.Add([]byte(`{"payload": "\ud83d", "deliverAt": "2030-01-01 00:00:00+01"}`))
	f.Fuzz(func(t *testing.T, line []byte) {
		var m Outgoing
		var err error
		if frugal.Check(t, len(line), 0, func() { m, err = Parse(line) }); err != nil {
			return
		}
		written := (&Stored{Content: m.Content}).Append(nil)
		again, err := Parse(written)
		if err != nil || !reflect.DeepEqual(again.Payload, m.Payload) || again.Key != m.Key || again.OrderingKey != m.OrderingKey ||
			!maps.Equal(again.Properties, m.Properties) || stamp(again.EventTime) != stamp(m.EventTime) {
			t.Errorf("%s is %+v, and is written as %s, which is %+v, %v", line, m, written, again, err)
		}
	})
}
