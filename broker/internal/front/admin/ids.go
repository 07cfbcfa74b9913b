package admin

import (
	"net/http"

	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/names"
)

// messageID is an id in a reply.
type messageID struct {
	LedgerID       entry.LedgerID `json:"ledgerId"`
	EntryID        int64          `json:"entryId"`
	PartitionIndex int32          `json:"partitionIndex"`
	BatchIndex     *uint32        `json:"batchIndex,omitempty"`
}

func newMessageID(topic names.Topic, id entry.ID) messageID {
	_, partition, _ := topic.Partition()
	return messageID{LedgerID: id.Ledger, EntryID: id.Entry, PartitionIndex: partition}
}

const positionForm = `JSON of the form {"ledgerId":1,"entryId":0}`

// position is an id in a request.
type position struct {
	LedgerID                   *entry.LedgerID
	EntryID                    *int64
	PartitionIndex, BatchIndex *int32
	// Clients differ in how they spell it.
	Excluded, IsExcluded bool
}

func (p position) excludes() bool { return p.Excluded || p.IsExcluded }

// start is the topic's end if there is no id. It never passes an entry of which
// only one message is named, since that would drop the rest of the batch.
func (p position) start(after bool) service.Start {
	if p.LedgerID == nil {
		return service.Start{}
	}
	inBatch := p.BatchIndex != nil && *p.BatchIndex >= 0
	return service.Start{ID: &entry.ID{Ledger: *p.LedgerID, Entry: *p.EntryID}, After: after && !inBatch}
}

// position reads a body that must be an id in the call's topic.
func (c call) position() (p position, err error) {
	if c.decode(&p, positionForm) != nil || p.LedgerID == nil || p.EntryID == nil {
		return p, c.badBody(positionForm)
	}
	if _, own, isPartition := c.topic.Partition(); isPartition && p.PartitionIndex != nil && *p.PartitionIndex >= 0 && *p.PartitionIndex != own {
		return p, refuse(http.StatusPreconditionFailed, "the id is of partition %d, and %v is partition %d", *p.PartitionIndex, c.topic, own)
	}
	return p, nil
}
