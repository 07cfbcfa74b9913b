package state

import (
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/varve-io/varve/internal/ledger"
)

// A state ledger is a sequence of records: one snapshot, then deltas. A record is its
// sections, each a protobuf bytes field numbered by its tag. It is cut into entries:
//
//	0  u8   format version
//	1  u8   1 if the record goes on in the next entry, else 0
//	2  ...  the next part of the record
//
// The ledger's checksum covers each entry. A record that lacks its last entry was
// never confirmed, and is ignored. Parked state is one such entry.
const (
	formatVersion    = 1
	entryHeaderBytes = 2
	partBytes        = ledger.MaxCallBytes - entryHeaderBytes
)

var errMalformed = errors.New("a state record is malformed")

func encodeRecord(sections []Section, part func(Section) []byte) (record []byte) {
	for _, section := range sections {
		if data := part(section); len(data) > 0 {
			record = protowire.AppendTag(record, protowire.Number(section.Tag()), protowire.BytesType)
			record = protowire.AppendBytes(record, data)
		}
	}
	return record
}

func cutRecord(record []byte) (entries [][]byte) {
	for {
		size := min(len(record), partBytes)
		more := byte(min(len(record)-size, 1))
		entries = append(entries, append([]byte{formatVersion, more}, record[:size]...))
		if record = record[size:]; more == 0 {
			return entries
		}
	}
}

// replayer applies entries to sections, a whole record at a time.
type replayer struct {
	sections []Section
	partial  []byte
	records  int
}

func (r *replayer) take(data []byte) error {
	if len(data) < entryHeaderBytes {
		return errMalformed
	}
	if data[0] != formatVersion {
		return fmt.Errorf("the topic's state has format version %d, and this binary knows only %d", data[0], formatVersion)
	}
	if r.partial = append(r.partial, data[entryHeaderBytes:]...); data[1] != 0 {
		return nil
	}
	record := r.partial
	r.partial = nil
	r.records++
	return r.apply(record)
}

func (r *replayer) apply(record []byte) error {
	for len(record) > 0 {
		tag, wireType, tagBytes := protowire.ConsumeTag(record)
		if tagBytes < 0 || wireType != protowire.BytesType {
			return errMalformed
		}
		data, dataBytes := protowire.ConsumeBytes(record[tagBytes:])
		if dataBytes < 0 {
			return errMalformed
		}
		record = record[tagBytes+dataBytes:]
		i := slices.IndexFunc(r.sections, func(s Section) bool { return s.Tag() == int(tag) })
		if i < 0 {
			// The next snapshot would drop it.
			return fmt.Errorf("the topic's state has section %d, which this binary does not know", tag)
		}
		if err := r.sections[i].Apply(data); err != nil {
			return err
		}
	}
	return nil
}
