package ownership

import (
	"context"
	"errors"
	"slices"

	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/metastore"
)

// ErrIndivisible means that a bundle cannot be split.
var ErrIndivisible = errors.New("it is one hash wide, its namespace has 128 bundles, or the server is standalone")

func (m bundleMap) ranges(namespace string) (all []Range) {
	for next := uint64(0); next < hashes; next = all[len(all)-1].end {
		all = append(all, m.at(place{namespace, next}).Range)
	}
	return all
}

// Bundles implements Locator.
func (Sole) Bundles(_ context.Context, namespace string) ([]Range, error) {
	return newBundleMap().ranges(namespace), nil
}

// Split implements Locator.
func (Sole) Split(context.Context, Range) (Owner, error) { return Owner{}, ErrIndivisible }

// Bundles implements Locator.
func (c Clustered) Bundles(ctx context.Context, namespace string) ([]Range, error) {
	return loop.Await(ctx, c.Member.loop, func(done func([]Range, error)) { done(c.Member.bundles.ranges(namespace), nil) })
}

// Split implements Locator. It returns once this broker knows the halves.
func (c Clustered) Split(ctx context.Context, whole Range) (Owner, error) {
	ctx, cancel := context.WithTimeout(ctx, maxHold)
	defer cancel()
	m := c.Member
	owner, err := loop.Await(ctx, m.loop, func(done func(Owner, error)) {
		// An error that a lookup gives names its topic.
		m.holdAt(place{whole.namespace, whole.start}, &request{topic: names.Topic{Local: whole.String()}, done: func(owner Owner, err error) {
			if owner.Self {
				err = m.split(whole)
			}
			done(owner, err)
		}})
	})
	for retry := 0; err == nil && owner.Self; retry++ {
		var now []Range
		if now, err = c.Bundles(ctx, whole.namespace); !slices.Contains(now, whole) {
			break
		}
		metastore.Sleep(ctx, loop.Backoff(retry))
	}
	return owner, err
}

func (m *Member) split(whole Range) error {
	b := m.bundles.at(place{whole.namespace, whole.start})
	switch {
	case b.Range != whole:
	case whole.end-whole.start < 2 || m.bundles.splitsLeft(whole.namespace) <= 0:
		return ErrIndivisible
	default:
		m.handOver(move{from: b, part: Range{whole.namespace, (whole.start + whole.end) / 2, whole.end}, to: m.id})
	}
	return nil
}
