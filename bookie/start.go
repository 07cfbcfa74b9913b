package bookie

import (
	"cmp"
	"context"
	"errors"
	"maps"

	"github.com/varve-io/varve/bookie/internal/index"
	"github.com/varve-io/varve/bookie/internal/segment"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/metastore"
)

// start takes up a log. Where that has lost records, it puts every ledger so far in limbo before it goes on.
type start struct {
	config   Config
	files    segment.Files
	manifest *segment.Manifest
	// reached is how far etcd has heard that the log got.
	reached segment.Position
	// bound is above every ledger that can have a record in the log.
	bound entry.LedgerID
	lost  bool
}

func beginStart(ctx context.Context, config Config, files segment.Files) (*start, error) {
	mark, err := metastore.Get(ctx, config.KV, metastore.Marks.Of(config.ID))
	if err != nil && !errors.Is(err, metastore.ErrNotFound) {
		return nil, err
	}
	s := &start{config: config, files: files, reached: segment.Position{Segment: mark.Record.GetSegment(), Offset: mark.Record.GetOffset()}}
	if s.bound, err = metastore.NextLedgerID(ctx, config.KV); err != nil {
		return nil, err
	}
	var damage error
	if s.manifest, damage = files.ReadManifest(); !errors.Is(damage, ledger.ErrCorrupt) {
		return s, damage
	}
	if s.manifest, err = files.GuessManifest(); err != nil {
		return nil, err
	}
	return s, s.enterLimbo(damage)
}

// amend replaces the manifest, since the index shares the one that it was given.
func (s *start) amend(change func(*segment.Manifest)) error {
	amended := *s.manifest
	change(&amended)
	s.manifest = &amended
	return s.files.WriteManifest(s.manifest)
}

func (s *start) enterLimbo(cause error) error {
	if !s.lost {
		s.config.Logger.Warn("the log has lost records; this bookie denies no entry of any ledger so far, and repair refills it from others", "error", cause)
	}
	return s.amend(func(m *segment.Manifest) {
		if m.Limbo.Below = max(m.Limbo.Below, s.bound); !s.lost {
			m.Limbo.Cause, s.lost = cause.Error(), true
		}
	})
}

// resume replays the log into the index, and finishes any removal that a crash cut short.
func (s *start) resume(ctx context.Context, x *index.Index) (segment.Resumed, error) {
	// etcd's counter may have gone back.
	raiseBound := func() {
		_, highest := x.Ledgers()
		s.bound = max(s.bound, highest+1)
	}
	resumed, err := s.files.Resume(segment.Replay{
		Manifest: s.manifest, From: x.Stored(), Reached: segment.Later(s.reached, x.Reached()), SegmentBytes: s.config.SegmentBytes,
		Visit: func(group segment.Group) error {
			if x.Add(group); x.Unflushed() > 1 {
				return cmp.Or(x.Flush(), ctx.Err())
			}
			return nil
		},
		Lost: func(cause error) error {
			raiseBound()
			return s.enterLimbo(cause)
		},
		Torn: func(cause error) error {
			s.config.Logger.Info("going on from the last whole write", "cause", cause)
			raiseBound()
			return s.amend(func(m *segment.Manifest) { m.Limbo.TornBelow = max(m.Limbo.TornBelow, s.bound) })
		},
	})
	if err != nil {
		return resumed, err
	}
	if s.lost {
		raiseBound()
		err = s.settleLoss(x, resumed)
	}
	if err == nil {
		err = cmp.Or(x.Forget(s.manifest), s.files.Unlink(s.manifest))
	}
	if err != nil {
		return resumed, errors.Join(err, resumed.Writer.Close())
	}
	return resumed, nil
}

// settleLoss moves the manifest and the index past the damage, so that the next start does not find it anew.
func (s *start) settleLoss(x *index.Index, resumed segment.Resumed) error {
	end := resumed.Writer.End()
	if err := s.amend(func(m *segment.Manifest) {
		m.Synced, m.Sealed, m.Limbo.Below = end, maps.Clone(resumed.Sizes), max(m.Limbo.Below, s.bound)
		delete(m.Sealed, end.Segment)
	}); err != nil {
		return err
	}
	x.Add(segment.Group{End: end})
	return x.Flush()
}
