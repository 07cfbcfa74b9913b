package client

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

const (
	// maxAssemblingBytes bounds the chunks that a partition's consumer holds, and so a chunked message.
	maxAssemblingBytes = 128 << 20
	// orphanedAfter is how long the start of a chunked message waits for the rest, with nothing else to read, before it is acknowledged.
	orphanedAfter = time.Hour
)

var errEncrypted = errors.New("it is encrypted")

// decode needs the lock. It never fails: what cannot be read is delivered as it is, and says so.
func (r *receiver) decode(e *varvev1.ReceivedEntry) []Delivery {
	r.queued.add(e, -1)
	if _, due := r.lackingCredit(); due {
		signal(r.wake)
	}
	id := ID{Ledger: e.GetId().GetLedger(), Entry: e.GetId().GetEntry(), Partition: r.index, BatchSize: 1}
	metadata, body, err := batch.Unpack(e.GetPayload())
	whole := true
	if err == nil && metadata.GetChunks() > 1 {
		if body, id.chunks, whole, err = r.assemble(id.entryID(), metadata, body); whole && err == nil && len(metadata.GetEncryptionKeys()) == 0 {
			body, err = batch.Join(metadata, body)
		}
	}
	if r.isReader() && len(r.assemblies) == 0 {
		// Retention waits for a reader, as far as that has said it has got.
		r.soon.acks = r.soon.acks[:0]
		r.soon.ackThrough(id)
		signal(r.gather)
	}
	if !whole {
		return nil
	} else if err == nil && len(metadata.GetEncryptionKeys()) > 0 {
		err = errEncrypted
	}
	one := Delivery{
		Message: messageOf(metadata, body), ID: id, PublishTime: timeOf(int64(metadata.GetPublishMillis())), Producer: metadata.GetProducer(),
		Redeliveries: int(e.GetRedeliveries()), ReplicatedFrom: metadata.GetReplicatedFrom(), from: r, seeks: r.seeks,
		SchemaVersion: versionOf(metadata.GetSchemaVersion()),
	}
	if err == nil && metadata.BatchSize != nil {
		if err = batch.CheckMembers(body, int(metadata.GetBatchSize())); err == nil {
			one.ID.BatchSize, r.members = metadata.GetBatchSize(), memberReader{body: body, wanted: e.GetUnacked()}
			if size := e.GetPackedFrom(); size > 0 {
				one.ID.BatchSize, r.members.packed = int32(min(size, batch.MaxMessages)), int(metadata.GetBatchSize())
			}
			if start := r.start.id; r.isReader() && start != nil && start.entryID() == id.entryID() {
				r.members.first = start.Index
			}
			r.members.shared = one
			return nil
		}
	}
	if err != nil {
		one.Payload, one.Undecodable = e.GetPayload(), err
	}
	return []Delivery{one}
}

func messageOf(metadata *pulsarpb.Metadata, payload []byte) Message {
	m := Message{
		Payload: slices.Clip(payload), Key: metadata.GetKey(), OrderingKey: metadata.GetOrderingKey(), Clusters: metadata.GetReplicateTo(),
		EventTime: timeOf(int64(metadata.GetEventMillis())), DeliverAt: timeOf(metadata.GetDeliverAtMillis()),
	}
	for _, property := range metadata.GetProperties() {
		if m.Properties == nil {
			m.Properties = map[string]string{}
		}
		m.Properties[property.GetKey()] = property.GetValue()
	}
	return m
}

// memberReader goes through a batch that has been checked. A small one can decompress to a million messages, so it takes some at a time.
type memberReader struct {
	// shared has the next one's index.
	shared Delivery
	body   []byte
	// It leaves out those that are not wanted, and those before a reader's first.
	wanted []uint64
	first  int32
	// packed is how many the body has left, if it has only those that are wanted. Otherwise it is never above zero.
	packed int
}

func (m *memberReader) left() bool { return m.shared.ID.Index < m.shared.ID.BatchSize }

func (m *memberReader) next() []Delivery {
	const atOnce = 256
	some := make([]Delivery, 0, min(cmp.Or(max(m.packed, 0), int(m.shared.ID.BatchSize-m.shared.ID.Index)), atOnce))
	var member batch.Message
	for ; m.left() && len(some) < atOnce; m.shared.ID.Index++ {
		if m.packed > 0 && !has(m.wanted, int(m.shared.ID.Index)) {
			continue
		}
		m.body = batch.NextMember(m.body, &member)
		if index := m.shared.ID.Index; index >= m.first && (len(m.wanted) == 0 || has(m.wanted, int(index))) {
			some = append(some, m.shared)
			d := &some[len(some)-1]
			d.Payload, d.Key, d.OrderingKey, d.Properties, d.EventTime = member.Payload, member.Key, member.OrderingKey, member.Properties, timeOf(member.EventMillis)
		}
		if m.packed--; m.packed == 0 {
			m.shared.ID.Index = m.shared.ID.BatchSize
		}
	}
	if !m.left() {
		*m = memberReader{}
	}
	return some
}

// assemblyKey has the time because a producer that restarts gives its next message the same id.
type assemblyKey struct {
	id     string
	millis uint64
}

// assembly is the chunks so far of one message.
type assembly struct {
	parts map[int32][]byte
	// entries has the repeats of a chunk too.
	entries []entryID
	bytes   int
	latest  time.Time
}

// assemble gives the message once it is whole, and where its earlier chunks are. Those may come in any order, and twice.
func (r *receiver) assemble(id entryID, metadata *pulsarpb.Metadata, part []byte) (body []byte, chunks string, whole bool, err error) {
	key := assemblyKey{metadata.GetChunkedId(), metadata.GetPublishMillis()}
	if r.assemblies == nil {
		r.assemblies = map[assemblyKey]*assembly{}
	}
	a := r.assemblies[key]
	if a == nil {
		a = &assembly{parts: map[int32][]byte{}}
		r.assemblies[key] = a
	}
	if !slices.Contains(a.entries, id) {
		a.entries = append(a.entries, id)
	}
	const overheadBytes = 256
	if a.latest, a.bytes = time.Now(), a.bytes+overheadBytes+len(part); a.bytes > maxAssemblingBytes {
		part, err = nil, fmt.Errorf("its chunks have more than %d bytes", maxAssemblingBytes)
	}
	if a.parts[metadata.GetChunk()] = slices.Clone(part); len(a.parts) < int(metadata.GetChunks()) {
		r.boundAssemblies(key)
		return nil, "", false, nil
	}
	delete(r.assemblies, key)
	var earlier []byte
	for _, e := range a.entries {
		if e != id {
			earlier = e.appendTo(earlier)
		}
	}
	for index := 0; index < len(a.parts) && err == nil; index++ {
		body = append(body, a.parts[int32(index)]...)
	}
	return body, string(earlier), true, err
}

// boundAssemblies forgets the stalest without acknowledging them, so they come again with the next connection.
func (r *receiver) boundAssemblies(spared assemblyKey) {
	total := 0
	for _, a := range r.assemblies {
		total += a.bytes
	}
	if total <= maxAssemblingBytes {
		return
	}
	for _, key := range slices.SortedFunc(maps.Keys(r.assemblies), func(a, b assemblyKey) int { return r.assemblies[a].latest.Compare(r.assemblies[b].latest) }) {
		if total > maxAssemblingBytes && key != spared {
			r.client.config.logger.Warn("too many chunked messages are unfinished; one is left for later", "topic", r.path)
			total, r.forgotChunks = total-r.assemblies[key].bytes, true
			delete(r.assemblies, key)
		}
	}
}

// dropOrphans keeps a producer that died in the middle of a message from holding the backlog for ever.
func (s *Consumer) dropOrphans() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.receivers {
		maps.DeleteFunc(r.assemblies, func(_ assemblyKey, a *assembly) bool {
			if r.forgotChunks || time.Since(a.latest) < orphanedAfter || r.queued.bytes > 0 || min(r.granted.messages, r.granted.bytes) <= 0 {
				return false
			}
			for _, e := range a.entries {
				r.soon.ack(ID{Ledger: e.ledger, Entry: e.entry})
			}
			signal(r.wake)
			return true
		})
	}
}
