package metastore

import (
	"context"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
)

// EachTopic visits one domain's topics in a namespace, a tenant, or with neither the cluster, in order of key and as of one moment.
func EachTopic(ctx context.Context, kv KV, in names.Topic, visit func(names.Topic, *metapb.Topic)) error {
	prefix := string(allTopics(in.Volatile))
	for _, part := range []string{in.Tenant, in.Namespace} {
		if part != "" {
			prefix += part + "/"
		}
	}
	values, _, err := kv.List(ctx, prefix)
	if err != nil {
		return err
	}
	for _, value := range values {
		stored, err := decode[metapb.Topic](Key[metapb.Topic](value.Key), value)
		if err != nil {
			return err
		}
		if name, ok := TopicAt(Key[metapb.Topic](value.Key)); ok {
			visit(name, stored.Record)
		}
	}
	return nil
}

// StoredBytes adds up what the records of a tenant's topics say that they take.
func StoredBytes(ctx context.Context, kv KV, tenant string) (bytes int64, err error) {
	topics, err := List(ctx, kv, TopicsOf(tenant, false))
	for _, stored := range topics.Records {
		bytes += stored.Record.GetStoredBytes()
	}
	return bytes, err
}
