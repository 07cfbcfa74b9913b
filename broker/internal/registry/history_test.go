package registry

import (
	"reflect"
	"testing"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/schema"
	"github.com/varve-io/varve/internal/testkit/frugal"
)

func FuzzHistory(f *testing.F) {
	record, err := new(History).with(&schema.Schema{Info: schema.Info{Type: schema.Avro, Definition: []byte(`"int"`), Properties: map[string]string{"a": "b"}}}, time.UnixMilli(1)).encode()
	if err != nil {
		f.Fatal(err)
	}
	plain, _ := s2.Decode(nil, record.GetVersions())
	f.Add(record.GetVersions())
	f.Add(plain)
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, versions := range [][]byte{data, s2.Encode(nil, data)} {
			var h *History
			var err error
			if frugal.Check(t, len(data), 2*maxHistoryBytes, func() { h, err = decode(&metapb.Schemas{Versions: versions}) }); err != nil {
				continue
			}
			record, err := h.encode()
			if err != nil {
				continue
			}
			for i, v := range h.All {
				if len(v.Definition) == 0 {
					h.All[i].Definition = nil // Protobuf does not tell the two apart.
				}
			}
			if again, err := decode(record); err != nil || !reflect.DeepEqual(again.All, h.All) {
				t.Fatalf("%v came back as %v, %v", h, again, err)
			}
		}
	})
}
