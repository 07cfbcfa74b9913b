package offload

import (
	"context"
	"errors"
	"io"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/pb/objectpb"
)

// Upload is a closed ledger on its way to a store.
type Upload struct {
	// Object has all that is known beforehand, with a key from NewKey.
	Object             *metapb.Object
	Topic              names.Topic
	TopicCreatedMillis int64
	Compress           bool
	// Read blocks, and returns one or more consecutive entries.
	Read func(ctx context.Context, first int64) ([]ledger.Entry, error)
	// Progress counts the bytes of the entries that have been sent.
	Progress *atomic.Int64
}

// NewKey names the cluster, the topic and the ledger. token must be random.
func (t *Tier) NewKey(topic names.Topic, id entry.LedgerID, token uint64) string {
	return clusterFolder(t.config.Cluster, t.config.ClusterID) + topicFolder(topic) + objectName(id, token)
}

// Upload returns the record of the object, once the store has given its index back.
func (t *Tier) Upload(ctx context.Context, u Upload) (stored *metapb.Object, err error) {
	err = t.inTurn(ctx, u.Object, "store", func(store Store) error {
		// It allows for the entries' sizes, and for the headers and index of their blocks.
		size := u.Object.GetBytes() + 5*u.Object.GetEntries() + u.Object.GetBytes()/1024 + 4096
		if u.Object.GetPartial() {
			size += 64 * u.Object.GetEntries() // For stand-ins.
		}
		if err := store.Put(ctx, u.Object.GetKey(), size, func(w io.Writer) error { return t.encode(ctx, u, w) }); err != nil {
			return err
		}
		stored, err = t.find(ctx, store, u.Object)
		return err
	})
	if err == nil {
		t.metrics.uploads.Inc()
		t.metrics.uploadedBytes.Add(float64(stored.GetSize()))
	}
	return stored, err
}

func (t *Tier) encode(ctx context.Context, u Upload, w io.Writer) error {
	e, err := newEncoder(w, &objectpb.Index{
		Cluster: t.config.Cluster, ClusterId: t.config.ClusterID, Topic: u.Topic.String(), TopicCreatedUnixMillis: u.TopicCreatedMillis,
		Ledger: u.Object.GetLedger(), EntriesBefore: u.Object.GetEntriesBefore(),
	}, u.Compress)
	if err != nil {
		return err
	}
	// The next entries are read while the last are encoded.
	stages, ctx := errgroup.WithContext(ctx)
	read := make(chan []ledger.Entry)
	stages.Go(func() error {
		defer close(read)
		for next := int64(0); next < u.Object.GetEntries(); {
			entries, err := u.Read(ctx, next)
			if err != nil {
				return sourceError{err}
			}
			select {
			case read <- entries:
				next += int64(len(entries))
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		return nil
	})
	stages.Go(func() error {
		for entries := range read {
			for i := range entries {
				if err := e.add(entries[i].Data); err != nil {
					return err
				}
				u.Progress.Add(int64(len(entries[i].Data)))
			}
		}
		return nil
	})
	if err = stages.Wait(); err == nil {
		_, err = e.finish()
	}
	return err
}

// Find completes the record of an upload that reached its end. Otherwise it fails with ErrMissing.
func (t *Tier) Find(ctx context.Context, planned *metapb.Object) (stored *metapb.Object, err error) {
	err = t.inTurn(ctx, planned, "find", func(store Store) error {
		stored, err = t.find(ctx, store, planned)
		return err
	})
	return stored, err
}

func (t *Tier) find(ctx context.Context, store Store, planned *metapb.Object) (*metapb.Object, error) {
	size, err := store.Size(ctx, planned.GetKey())
	if err != nil {
		return nil, err
	}
	x, err := discoverIndex(ctx, store, Listed{planned.GetKey(), size})
	if err != nil {
		return nil, err
	}
	stored := proto.CloneOf(planned)
	stored.Size, stored.TailBytes, stored.LastEnvelope = size, x.tailBytes, x.lastEnvelope
	return stored, t.checkIndex(x, planned)
}

func (t *Tier) checkIndex(x *Index, object *metapb.Object) error {
	if x.ClusterID != t.config.ClusterID || int64(x.Ledger) != object.GetLedger() || int64(x.Start) != object.GetEntriesBefore() ||
		int64(x.End-x.Start) != object.GetEntries() || x.Bytes != object.GetBytes() && !object.GetPartial() {
		return damaged("it holds %d entries of ledger %d of cluster %.32q", x.End-x.Start, x.Ledger, x.ClusterID)
	}
	return nil
}

// Verify reads all of an object from its store, past the cache.
func (t *Tier) Verify(ctx context.Context, object *metapb.Object) error {
	err := t.inTurn(ctx, object, "verify", func(store Store) error {
		x, err := t.readIndex(ctx, store, object)
		if err != nil {
			return err
		}
		return Scan(ctx, store, object.GetKey(), x, func([]entry.Entry) error { return nil })
	})
	if err == nil {
		t.metrics.verified.Inc()
	}
	return t.countDamage(err)
}

// IsLost reports whether an error says that an object is missing or damaged, as opposed to out of reach.
func IsLost(err error) bool { return errors.Is(err, ErrMissing) || errors.Is(err, ledger.ErrCorrupt) }

func (t *Tier) countDamage(err error) error {
	if IsLost(err) {
		t.metrics.damaged.Inc()
	}
	return err
}
