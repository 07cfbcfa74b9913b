package state

import (
	"encoding/binary"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/varve-io/varve/internal/ledger"
)

// A state ledger is a sequence of records: one snapshot, then deltas. A record is its
// sections, each a protobuf bytes field numbered by its tag. It is cut into entries:
//
//	u8       format version
//	uvarint  how many entries of the record follow this one
//	...      the next part of the record
//
// The ledger's checksum covers each entry. A record that lacks its last entry was
// never confirmed, and is ignored. Parked state is a record of one entry.
//
// Another version, or an unknown section, fails the load, so nothing is written over it.
const (
	formatVersion = 1
	partBytes     = ledger.MaxCallBytes - 1 - binary.MaxVarintLen32
	// maxReserved bounds the entries that room is made for before they have been read.
	maxReserved = 256 << 20 / partBytes
)

var errMalformed = fmt.Errorf("%w: a state record is malformed", ledger.ErrCorrupt)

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
	for following := max(len(record)-1, 0) / partBytes; following >= 0; following-- {
		size := min(len(record), partBytes)
		entries = append(entries, append(binary.AppendUvarint([]byte{formatVersion}, uint64(following)), record[:size]...))
		record = record[size:]
	}
	return entries
}

// replayer applies entries to sections, a whole record at a time.
type replayer struct {
	sections []Section
	// partial is the record so far, of which following entries are yet to come.
	partial        []byte
	following      uint64
	records, bytes int
}

func (r *replayer) take(data []byte) error {
	if len(data) == 0 {
		return errMalformed
	}
	if data[0] != formatVersion {
		return fmt.Errorf("the topic's state has format version %d, and this binary knows only %d", data[0], formatVersion)
	}
	following, size := binary.Uvarint(data[1:])
	if size <= 0 || r.following > 0 && following != r.following-1 {
		return errMalformed
	}
	part := data[1+size:]
	if r.following = following; r.partial == nil {
		r.partial = make([]byte, 0, len(part)*int(1+min(following, maxReserved)))
	}
	if r.partial = append(r.partial, part...); following > 0 {
		return nil
	}
	record := r.partial
	r.partial = nil
	r.records, r.bytes = r.records+1, r.bytes+len(record)
	return r.apply(record)
}

// takeParked refuses the start of a longer record, which would otherwise pass for no state at all.
func (r *replayer) takeParked(data []byte) error {
	if err := r.take(data); err != nil || r.records == 1 {
		return err
	}
	return errMalformed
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
