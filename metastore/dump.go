package metastore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/varve-io/varve/internal/pb/metapb"
)

// MaxDumpBytes bounds the keys and values of a Dump, which is held in memory.
const MaxDumpBytes = 8 << 30

// undumped is what would be untrue in another etcd, as leased keys would. What has been announced names revisions of this one.
var undumped = []string{string(Bookies), string(Brokers), string(Marks), string(announced), string(FindingsKey), string(BackupTurnKey), string(restoringKey), string(joinsKey)}

// ErrCompacted means that a revision is no longer kept.
var ErrCompacted = errors.New("etcd dropped the revision that was being read")

// Dump is a cluster's lasting records at one revision, encoded, by key.
type Dump map[string][]byte

// Revision is the latest. With local, it is the latest of whichever member is asked, which needs no majority.
func (e *Etcd) Revision(ctx context.Context, local bool) (int64, error) {
	page, err := e.get(ctx, e.prefix+string(clusterKey), local)
	if err != nil {
		return 0, err
	}
	return page.Header.Revision, nil
}

// Dump takes a revision that Revision has lately given.
func (e *Etcd) Dump(ctx context.Context, revision int64, local bool) (Dump, error) {
	dump, bytes := Dump{}, 0
	for from, end := e.prefix, clientv3.GetPrefixRangeEnd(e.prefix); ; {
		// etcd counts all the keys that are left for each page, so the pages are large.
		page, err := e.get(ctx, from, local, clientv3.WithRange(end), clientv3.WithLimit(5*listPage), clientv3.WithRev(revision))
		if err != nil {
			return nil, err
		}
		for _, found := range page.Kvs {
			from, bytes = string(found.Key)+"\x00", bytes+dump.add(e.prefix, found)
		}
		if bytes > MaxDumpBytes {
			return nil, fmt.Errorf("etcd holds more than %d bytes of records", MaxDumpBytes)
		} else if !page.More {
			return dump, nil
		}
	}
}

// DumpOf takes all of an etcd's keys.
func DumpOf(keys []*mvccpb.KeyValue) Dump {
	dump := Dump{}
	for _, found := range keys {
		dump.add(Prefix, found)
	}
	return dump
}

// add passes over what is not a lasting record.
func (d Dump) add(prefix string, found *mvccpb.KeyValue) (bytes int) {
	key, ours := strings.CutPrefix(string(found.Key), prefix)
	if !ours || found.Lease != 0 || slices.ContainsFunc(undumped, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
		return 0
	}
	d[key] = found.Value
	return len(key) + len(found.Value)
}

func (e *Etcd) get(ctx context.Context, key string, local bool, options ...clientv3.OpOption) (page *clientv3.GetResponse, err error) {
	if local {
		options = append(options, clientv3.WithSerializable())
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err = untilAnswered(func(ctx context.Context) (err error) {
		if page, err = e.client.Get(ctx, key, options...); errors.Is(err, rpctypes.ErrCompacted) {
			return ErrCompacted
		}
		return fromEtcd(err)
	})(ctx)
	return page, err
}

// Cluster fails unless the dump has one.
func (d Dump) Cluster() (*metapb.Cluster, error) {
	cluster, err := In(d, clusterKey)
	if err == nil && cluster.GetId() == "" {
		err = errors.New("the metadata names no cluster")
	}
	return cluster, err
}

// CheckVersions refuses records, and a cluster, that this binary could not read.
func (d Dump) CheckVersions() error {
	for key, data := range d {
		if len(data) == 0 || data[0] != recordVersion {
			_, err := In(d, Key[metapb.Cluster](key))
			return err
		}
	}
	cluster, err := In(d, clusterKey)
	if err != nil {
		return err
	}
	return Formats{}.Check("the backup's cluster", FormatOf(cluster))
}

// Apply does to a dump what a transaction would do to etcd.
func (d Dump) Apply(writes ...Write) {
	for _, w := range writes {
		if d[w.Key] = w.Value; w.Value == nil {
			delete(d, w.Key)
		}
	}
}

// In is nil for a record that is absent.
func In[R any, P Record[R]](d Dump, key Key[R]) (*R, error) {
	data, found := d[string(key)]
	if !found {
		return nil, nil
	}
	stored, err := decode[R, P](key, Value{Data: data, Revision: 1})
	return stored.Record, err
}

// Under is the records under a prefix, by the rest of their keys.
func Under[R any, P Record[R]](d Dump, prefix Key[R]) (records map[string]*R, err error) {
	records = map[string]*R{}
	for key := range d {
		if name, found := strings.CutPrefix(key, string(prefix)); found {
			if records[name], err = In[R, P](d, Key[R](key)); err != nil {
				return nil, err
			}
		}
	}
	return records, nil
}
