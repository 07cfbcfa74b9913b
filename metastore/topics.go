package metastore

import (
	"context"
	"strings"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
)

// EachTopic visits one domain's topics in a namespace, a tenant, or with neither the cluster, in order of key and as of one moment.
func EachTopic(ctx context.Context, kv KV, in names.Topic, visit func(names.Topic, *metapb.Topic)) error {
	root := strings.TrimSuffix(string(TopicsOf("", in.Volatile)), "/")
	prefix := root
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
		name := names.Topic{Volatile: in.Volatile}
		name.Tenant, name.Local, _ = strings.Cut(value.Key[len(root):], "/")
		name.Namespace, name.Local, _ = strings.Cut(name.Local, "/")
		visit(name, stored.Record)
	}
	return nil
}
