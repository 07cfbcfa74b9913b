package carry

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/varve-io/varve/broker/internal/dedup"
	"github.com/varve-io/varve/broker/internal/outbox"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/grpcwire"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/statepb"
	"github.com/varve-io/varve/internal/pulsarwire"
	"github.com/varve-io/varve/internal/schema"
)

const (
	// A batch that is made has at most so much, unless one message has more. The count is what a broker takes partial acknowledgements of.
	batchBytes    = 512 << 10
	batchMessages = 1000
	// headroomBytes is what a frame has room for beyond the largest message.
	headroomBytes = 9 << 10
	// viaBytes is what a forwarded message may have beyond that. The rest of a frame is for its command.
	viaBytes = 512
	// circlingAfter is how often a message may be a dead letter before its lane slows down.
	circlingAfter = 16
	deadPrefix    = "varve.dead-letter."
)

// packer makes a shipment's parcels. It makes the same each time, or the target could not tell the repeats.
type packer struct {
	config *Config
	topic.Shipment
	ctx context.Context
	// limit is the most that the target takes in one entry, apart from what a move adds.
	limit int
	// mostForwarded is with that, as the target and then its consumers count it.
	mostForwarded int
	producer      uint64
	versions      map[int64]int64

	parcels  map[names.Topic]*statepb.Parcel
	circling bool
	looped   int
	tooLarge error
}

func (c *Carrier) newPacker(ctx context.Context, s topic.Shipment) *packer {
	limit, mostForwarded := c.config.MaxMessageBytes, c.config.MaxMessageBytes+headroomBytes+viaBytes
	if own, _ := c.config.Service.CheckUse(s.Target, service.Shape{Exists: true}); own > 0 { // It refuses only what does not exist.
		limit, mostForwarded = min(limit, own), min(mostForwarded, own+headroomBytes)
	}
	return &packer{
		config: &c.config, Shipment: s, ctx: ctx, limit: int(limit), mostForwarded: int(mostForwarded), versions: map[int64]int64{}, parcels: map[names.Topic]*statepb.Parcel{},
		// A partition that has had some of the moves would take the others for repeats, were they divided in another way.
		producer: dedup.ProducerID(fmt.Sprintf("\x00%q %d %q %q %d", s.From, s.CreatedMillis, s.Key, s.Target, s.Partitions)),
	}
}

// isPutBack is true of dead letters whose origin has gone since they were taken to be redriven.
func (p *packer) isPutBack() bool { return p.Purpose == outbox.Redrive && p.Target == p.From }

// group is members of one entry that go to a partition as one batch.
type group struct {
	members      entry.Members
	first, last  int64
	count, bytes int
}

func (p *packer) add(l topic.Letter) error {
	version, err := p.versionThere(l)
	if err != nil {
		return err
	}
	edit := batch.Edit{
		Moved: true, Undelayed: p.Purpose != outbox.Forward, SchemaVersion: pulsarwire.WireVersion(version),
		Removes: p.removes, Adds: func(member int) []string { return p.properties(&l, member) },
	}
	if p.isPutBack() {
		edit.SchemaVersion, edit.Removes, edit.Adds = l.Opened.SchemaVersion(), nil, nil
	}
	if l.Entry.ChunkOf != 0 {
		// Two subscriptions' copies may be stored chunk by chunk, and must not be taken for one.
		edit.ChunkedID = fmt.Sprintf("%x-%x", l.Entry.ChunkOf, p.producer)
	}
	if !l.Opened.IsDivisible() {
		if !p.loopsBack(&l, 0) {
			p.seal(&l, p.partitionOf(&l, 0), group{members: l.Members, first: l.Sequence, last: l.Sequence + int64(l.Members.Count()) - 1}, edit)
		}
		return nil
	}
	open, added, sequence := map[int]*group{}, 0, l.Sequence-1
	for _, text := range p.properties(&l, l.Members.First()) {
		added += len(text) + 8
	}
	for i := range l.Members.All() {
		if sequence++; p.loopsBack(&l, i) {
			continue
		}
		partition, size := p.partitionOf(&l, i), l.Opened.Bytes(i)+added
		g := open[partition]
		if g != nil && (g.count >= batchMessages || g.bytes+size > min(batchBytes, p.limit/2)) {
			p.seal(&l, partition, *g, edit)
			g = nil
		}
		if g == nil {
			g = &group{first: sequence}
			open[partition] = g
		}
		g.members.Add(i)
		g.last, g.count, g.bytes = sequence, g.count+1, g.bytes+size
	}
	for partition, g := range open {
		p.seal(&l, partition, *g, edit)
	}
	return nil
}

func (p *packer) seal(l *topic.Letter, partition int, g group, edit batch.Edit) {
	payload := l.Opened.Rebuild(g.members, edit)
	if int64(len(payload)) > p.config.MaxMessageBytes+headroomBytes && p.Purpose != outbox.Forward {
		// No consumer could take it. It is better kept with no word of its origin. One that is forwarded needs that, or could go round for ever.
		edit.Adds = func(int) []string { return nil }
		payload = l.Opened.Rebuild(g.members, edit)
	}
	if p.Purpose == outbox.Forward && len(payload) > p.mostForwarded {
		p.tooLarge = &topic.TooLargeError{Sequence: l.Sequence, ChunkOf: l.Entry.ChunkOf, Cause: refusal.New(refusal.TooLarge,
			"with the topics that it has been through, a message of entry %v has %d bytes, which is too many for the max-message-size of %v, %d", l.Entry.ID, len(payload), p.Target, p.limit)}
	}
	target := p.Target
	if p.Partitions > 0 {
		target, _ = target.PartitionName(int32(partition)) // It was checked at creation.
	}
	parcel := p.parcels[target]
	if parcel == nil {
		parcel = &statepb.Parcel{Topic: target.String(), Role: p.Role, Producer: p.producer, OnlyFor: p.OriginSubscription}
		if p.parcels[target] = parcel; p.Purpose == outbox.DeadLetter {
			parcel.Keeper = topic.Keeper
		} else if p.isPutBack() {
			parcel.OnlyFor, parcel.PutBack = p.Subscription, true
		}
	}
	parcel.Entries = append(parcel.Entries, &statepb.ParcelEntry{Payload: payload, FirstSequence: g.first, LastSequence: g.last})
}

// partitionOf chooses as Pulsar's Java client and the SDK do, and keeps a message's chunks together.
func (p *packer) partitionOf(l *topic.Letter, member int) int {
	if p.Partitions <= 1 {
		return 0
	} else if key, _ := l.Opened.Head(member).SentKey(); len(key) > 0 {
		return grpcwire.PartitionOf(string(key), int(p.Partitions))
	} else if l.Entry.ChunkOf != 0 {
		return int(l.Entry.ChunkOf >> 1 % uint64(p.Partitions))
	}
	return int(l.Number % entry.Number(p.Partitions))
}

func (p *packer) removes(name []byte) bool {
	if string(name) == queue.PropertyVia {
		return true
	}
	return p.Purpose != outbox.Forward && (string(name) == queue.PropertyTTL || strings.HasPrefix(string(name), deadPrefix))
}

func wholeName(name names.Topic) string {
	if parent, _, isPartition := name.Partition(); isPartition {
		name = parent
	}
	return name.Tenant + "/" + name.Namespace + "/" + url.PathEscape(name.Local)
}

func (p *packer) loopsBack(l *topic.Letter, member int) bool {
	via, _ := l.Opened.Head(member).Property(queue.PropertyVia)
	loops := p.Purpose == outbox.Forward && len(via) > 0 && slices.Contains(strings.Fields(string(via)), wholeName(p.Target))
	if loops {
		p.looped++
	}
	return loops
}

// properties gives names and values in turn.
func (p *packer) properties(l *topic.Letter, member int) []string {
	head := l.Opened.Head(member)
	if p.Purpose == outbox.Forward {
		via, _ := head.Property(queue.PropertyVia)
		return []string{queue.PropertyVia, strings.TrimSpace(string(via) + " " + wholeName(p.From))}
	}
	text, _ := head.Property(queue.PropertyDeadCount)
	count, _ := strconv.ParseUint(string(text), 10, 31) // One that cannot be read starts again.
	if p.Purpose == outbox.Redrive {
		return []string{queue.PropertyDeadCount, strconv.FormatUint(count, 10)}
	}
	p.circling = p.circling || count >= circlingAfter && slices.Contains([]queue.Reason{queue.Expired, queue.Overflowed, queue.TooLarge}, queue.Reason(l.Reason))
	properties := []string{
		queue.PropertyDeadTopic, p.From.String(), queue.PropertyDeadSubscription, p.Subscription, queue.PropertyDeadID, l.Entry.ID.String() + ":" + strconv.Itoa(member),
		queue.PropertyDeadReason, l.Reason, queue.PropertyDeadDeliveries, strconv.FormatUint(uint64(l.Deliveries), 10), queue.PropertyDeadCount, strconv.FormatUint(count+1, 10),
	}
	if version := pulsarwire.ParseVersion(l.Opened.SchemaVersion()); version != schema.NoVersion {
		properties = append(properties, queue.PropertyDeadSchemaVersion, strconv.FormatInt(version, 10))
	}
	return properties
}

// versionThere is what the target calls a letter's schema. Dead letters of several topics may share one
// that cannot have all their schemas, so those go without. Their properties still name it.
func (p *packer) versionThere(l topic.Letter) (int64, error) {
	if p.Purpose == outbox.Redrive {
		text, _ := l.Opened.Head(l.Members.First()).Property(queue.PropertyDeadSchemaVersion)
		if version, err := strconv.ParseUint(string(text), 10, 63); err == nil {
			return int64(version), nil
		}
		return schema.NoVersion, nil
	}
	version := pulsarwire.ParseVersion(l.Opened.SchemaVersion())
	if there, known := p.versions[version]; known {
		return there, nil
	} else if version == schema.NoVersion && p.Purpose == outbox.DeadLetter {
		return version, nil
	}
	there, err := p.config.Service.CopySchema(p.ctx, service.Principal{Role: p.Role}, p.From, version, p.Target)
	if kind := refusal.KindOf(err); p.Purpose == outbox.DeadLetter && (kind == refusal.IncompatibleSchema || kind == refusal.InvalidSchema) {
		there, err = schema.NoVersion, nil
	}
	p.versions[version] = there
	return there, err
}
