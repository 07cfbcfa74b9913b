package metastore

import (
	"math"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/testkit/frugal"
)

// FuzzKeys checks that a key which is taken for a topic's or a ledger's is the one that would be written for it.
func FuzzKeys(f *testing.F) {
	f.Add(string(TopicKey(names.Topic{Tenant: "t", Namespace: "n", Local: "x"})))
	f.Add(string(TopicKey(names.Topic{Volatile: true, Tenant: "t", Namespace: "n", Local: "x"})))
	f.Add(string(LedgerKey(math.MaxInt64)))
	f.Add("ledgers/+7")
	f.Add("topics/t")
	f.Fuzz(func(t *testing.T, key string) {
		frugal.Check(t, len(key), 0, func() {
			if topic, ok := TopicAt(Key[metapb.Topic](key)); ok && string(TopicKey(topic)) != key {
				t.Fatalf("%q is taken for %#v", key, topic)
			}
			if id, ok := ledgerAt(key); ok && string(LedgerKey(id)) != key {
				t.Fatalf("%q is taken for ledger %d", key, id)
			}
		})
	})
}

// FuzzRecords reads a value as the records that nest most, and checks that a rewrite loses nothing of it.
func FuzzRecords(f *testing.F) {
	f.Add(Put(clusterKey, &metapb.Cluster{Id: "id", Name: "c", FormatVersion: 1}).Value)
	f.Add(Put(PersistentTopics, &metapb.Topic{
		Links: []*metapb.Link{{Ledger: 1}}, Rest: &metapb.Rest{Oldest: &metapb.Oldest{BytesAfter: 1}}, Compacted: &metapb.Compacted{Unfinished: []uint64{1}},
	}).Value)
	f.Add(Put(Scopes, &metapb.Scope{Policies: map[string]string{"ttl": "1s"}, Grants: map[string]*metapb.Names{"r": {Names: []string{"produce"}}}}).Value)
	f.Add(Put(Orders, &metapb.Order{Ledgers: []int64{1, 2}}).Value)
	f.Add([]byte{recordVersion + 1})
	f.Fuzz(func(t *testing.T, data []byte) {
		checkRewrite(t, clusterKey, data)
		checkRewrite(t, PersistentTopics, data)
		checkRewrite(t, Scopes, data)
		checkRewrite(t, Ledgers, data)
		checkRewrite(t, Orders, data)
		checkRewrite(t, announced, data)
	})
}

func checkRewrite[R any, P interface {
	Record[R]
	proto.Message
}](t *testing.T, key Key[R], data []byte) {
	var (
		stored Stored[R]
		err    error
	)
	if frugal.Check(t, len(data), 0, func() { stored, err = decode[R, P](key, Value{Data: data, Revision: 1}) }); err != nil {
		return
	}
	written := Put[R, P](key, stored.Record).Value
	again, err := decode[R, P](key, Value{Data: written, Revision: 1})
	// Maps are written in any order, so sizes are compared.
	if err != nil || data[0] != recordVersion || len(Put[R, P](key, again.Record).Value) != len(written) {
		t.Fatalf("%x is rewritten as %x, which reads back otherwise: %v", data, written, err)
	}
	// A claim clones its record before each change.
	if cloned := Put[R, P](key, proto.CloneOf(P(stored.Record))).Value; len(cloned) != len(written) {
		t.Fatalf("%x is rewritten as %x, and its clone as %x", data, written, cloned)
	}
}
