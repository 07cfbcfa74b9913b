package offload

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
)

// Survey is what one destination has of a cluster, whatever etcd says. It only reads, and is safe for concurrent use.
type Survey struct {
	At Destination
	// Empty means that it has nothing of the cluster.
	Empty bool

	tier    *Tier
	store   Store
	folders map[string]bool
}

// Found is an object, known by its key alone.
type Found struct {
	Listed
	In     *Survey
	Ledger entry.LedgerID
}

// Survey lists the cluster's topics at a destination.
func (t *Tier) Survey(ctx context.Context, at Destination) (_ *Survey, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("cannot look into %v: %w", at, err)
		}
	}()
	s, folders := &Survey{At: at, tier: t, folders: map[string]bool{}}, []string{clusterFolder(t.config.Cluster, t.config.ClusterID)}
	if s.store, err = t.StoreAt(at); err != nil {
		return nil, err
	}
	// A directory that is not mounted lists as an empty one does.
	if at.Bucket == "" {
		if _, err := s.store.Size(ctx, folders[0]+probeName); err != nil && !errors.Is(err, ErrMissing) {
			return nil, err
		}
	}
	for depth := range []string{"tenant", "namespace", "topic"} {
		if folders, err = foldersBelow(ctx, s.store, folders); err != nil {
			return nil, err
		}
		s.Empty = s.Empty || depth == 0 && len(folders) == 0
	}
	for _, folder := range folders {
		s.folders[folder] = true
	}
	return s, nil
}

// Objects lists a topic's, with those of any earlier or later topic of its name.
func (s *Survey) Objects(ctx context.Context, topic names.Topic) (found []Found, err error) {
	folder := clusterFolder(s.tier.config.Cluster, s.tier.config.ClusterID) + topicFolder(topic)
	if !s.folders[folder] {
		return nil, nil
	}
	listed, err := objectsIn(ctx, s.store, folder)
	if err != nil {
		return nil, fmt.Errorf("cannot look into %v: %w", s.At, err)
	}
	for _, object := range listed {
		number, _, _ := strings.Cut(path.Base(object.Key), "-")
		if id, err := strconv.ParseInt(number, 10, 64); err == nil {
			found = append(found, Found{object, s, entry.LedgerID(id)})
		}
	}
	return found, nil
}

// Describe reads the object's index, and gives the record that its upload would have.
func (f Found) Describe(ctx context.Context) (*metapb.Object, *Index, error) {
	object := &metapb.Object{Destination: f.In.At.String(), Key: f.Key, Ledger: int64(f.Ledger), FormatVersion: FormatVersion, Size: f.Size}
	x, err := discoverIndex(ctx, f.In.store, f.Listed)
	if err == nil {
		object.EntriesBefore, object.Entries, object.Bytes = int64(x.Start), int64(x.End-x.Start), x.Bytes
		object.TailBytes, object.LastEnvelope = x.tailBytes, x.lastEnvelope
		err = f.In.tier.checkIndex(x, object)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("cannot read %v/%s: %w", f.In.At, f.Key, err)
	}
	return object, x, nil
}
