package rpc

import (
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/varve-io/varve/internal/entry"
)

const (
	fieldAppendEntries = 2
	// A request of placeFromBytes or more becomes its entry's draft, if it has at most maxSlackBytes beside the payload.
	placeFromBytes = 16 << 10
	maxSlackBytes  = entryOverheadBytes / 2
)

// wholeRequest spares a copy of an AppendRequest that is one large entry, by receiving it into the buffer that is stored.
type wholeRequest struct{ draft entry.Draft }

func (w *wholeRequest) place(encoded mem.BufferSlice) []byte {
	w.draft = nil
	size := encoded.Len()
	if size < placeFromBytes {
		return nil
	}
	var head [8]byte
	encoded.CopyTo(head[:])
	field, kind, tagBytes := protowire.ConsumeTag(head[:])
	if tagBytes < 0 || field != fieldAppendEntries || kind != protowire.BytesType {
		return nil
	}
	if entryBytes, sizeBytes := protowire.ConsumeVarint(head[tagBytes:]); sizeBytes < 0 || entryBytes != uint64(size-tagBytes-sizeBytes) {
		return nil
	}
	w.draft = entry.NewDraft(size)
	return w.draft.Payload()
}

// draftOf takes a payload of the last request, the rest of which it may overwrite.
func (w *wholeRequest) draftOf(payload []byte) entry.Draft {
	if whole := w.draft; whole != nil && len(whole.Payload())-len(payload) <= maxSlackBytes {
		w.draft = nil
		for before := range len(whole.Payload()) - len(payload) + 1 {
			if &whole.Payload()[before] == &payload[0] {
				after := len(whole.Payload()) - before - len(payload)
				return whole[:len(whole)-after].Shorten(before)
			}
		}
	}
	draft := entry.NewDraft(len(payload))
	copy(draft.Payload(), payload)
	return draft
}
