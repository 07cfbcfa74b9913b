package metastore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/varve-io/varve/internal/loop"
)

// Swap replaces one record if it has not changed, and makes other writes with it.
type Swap struct {
	// Write is the guarded record. Its value must be one that no other writer
	// would write, unless it would mean the same by it.
	Write Write
	// Revision is the one last seen; zero to create.
	Revision int64
	// While must hold as well.
	While []Condition
	Also  []Write
}

// Commit returns the new revision, or ErrConflict. After any other error the
// outcome is unknown. The same Swap may then be committed again until it answers:
// finding its own value stored counts as success.
func (s Swap) Commit(ctx context.Context, kv KV) (int64, error) {
	result, err := kv.Txn(ctx, Txn{
		If:     append([]Condition{{Key: s.Write.Key, Revision: s.Revision}}, s.While...),
		Writes: append([]Write{s.Write}, s.Also...),
		Reads:  []string{s.Write.Key},
	})
	if err != nil {
		return 0, err
	}
	if stored := result.Values[0]; result.Applied || stored.Revision != 0 && bytes.Equal(stored.Data, s.Write.Value) {
		return stored.Revision, nil
	}
	return 0, fmt.Errorf("%s: %w", s.Write.Key, ErrConflict)
}

// Settle commits the swap again and again until etcd says who won. A request that
// timed out may still commit, so nothing short of an answer settles it. done runs
// on the loop, with the new revision, ErrConflict, or context.Canceled once the
// loop's work is cancelled.
func (s Swap) Settle(l loop.Loop, kv KV, logger *slog.Logger, done func(revision int64, err error)) {
	var attempt func(retry int)
	attempt = func(retry int) {
		cancelled := false
		loop.Call(l, func(ctx context.Context) (int64, error) {
			revision, err := s.Commit(ctx, kv)
			cancelled = ctx.Err() != nil
			return revision, err
		}, func(revision int64, err error) {
			switch {
			case err == nil || errors.Is(err, ErrConflict):
				done(revision, err)
			case cancelled:
				done(0, context.Canceled)
			default:
				if retry == 0 {
					logger.Warn("waiting for etcd", "key", s.Write.Key, "error", err)
				}
				l.After(loop.Backoff(retry), func() { attempt(retry + 1) })
			}
		})
	}
	attempt(0)
}

// Ensure returns the record under key, first storing initial and also if there is none.
func Ensure[R any, P Record[R]](ctx context.Context, kv KV, key Key[R], initial P, also ...Write) (stored Stored[R], created bool, err error) {
	return EnsureWhile(ctx, kv, key, initial, nil, also...)
}

// EnsureWhile is Ensure, except that it fails with ErrConflict where there is no record and a condition does not hold.
func EnsureWhile[R any, P Record[R]](ctx context.Context, kv KV, key Key[R], initial P, while []Condition, also ...Write) (stored Stored[R], created bool, err error) {
	txn := Txn{
		If:     append([]Condition{{Key: string(key)}}, while...),
		Writes: append([]Write{Put(key, initial)}, also...),
		Reads:  []string{string(key)},
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var (
		result   TxnResult
		attempts int
	)
	if err := untilAnswered(func(ctx context.Context) (err error) {
		attempts++
		result, err = kv.Txn(ctx, txn)
		return err
	})(ctx); err != nil {
		return Stored[R]{}, false, err
	}
	if result.Values[0].Revision == 0 {
		return Stored[R]{}, false, fmt.Errorf("%s: %w", key, ErrConflict)
	}
	// An attempt that went unanswered may be what stored it.
	created = result.Applied || attempts > 1 && bytes.Equal(result.Values[0].Data, txn.Writes[0].Value)
	stored, err = decode[R, P](key, result.Values[0])
	return stored, created, err
}

// Edit changes a record until no other writer comes between. edit is given an empty record if there is
// none, and may refuse. It returns what else must hold.
func Edit[R any, P Record[R]](ctx context.Context, kv KV, key Key[R], edit func(record P, exists bool) ([]Condition, error)) (revision int64, err error) {
	for {
		stored, err := Get[R, P](ctx, kv, key)
		if errors.Is(err, ErrNotFound) {
			stored.Record = new(R)
		} else if err != nil {
			return 0, err
		}
		while, err := edit(stored.Record, stored.Revision != 0)
		if err != nil {
			return 0, err
		}
		revision, err := Swap{Write: Put[R, P](key, stored.Record), Revision: stored.Revision, While: while}.Commit(ctx, kv)
		if !errors.Is(err, ErrConflict) {
			return revision, err
		}
	}
}
