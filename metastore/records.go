package metastore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
)

// formatVersion is the first byte of every value; a protobuf message follows.
const formatVersion = 1

var (
	// ErrNotFound means that a linearizable read saw no such record.
	ErrNotFound = errors.New("no such record")
	// ErrConflict means that somebody else wrote the record first.
	ErrConflict = errors.New("the record was changed by another writer")
	// ErrLeaseGone means that a lease has expired or been revoked.
	ErrLeaseGone = errors.New("the lease has ended")
	// ErrUnreachable marks a request that etcd did not carry out, or did without saying so.
	ErrUnreachable = errors.New("etcd")
)

// Record is a pointer to one of the messages in package metapb.
type Record[R any] interface {
	*R
	MarshalVT() ([]byte, error)
	UnmarshalVT([]byte) error
}

// Stored is a record and the revision at which it was last written.
type Stored[R any] struct {
	Record   *R
	Revision int64
}

// Get reads a record.
func Get[R any, P Record[R]](ctx context.Context, kv KV, key Key[R]) (Stored[R], error) {
	result, err := kv.Txn(ctx, Txn{Reads: []string{string(key)}})
	if err != nil {
		return Stored[R]{}, err
	}
	return decode[R, P](key, result.Values[0])
}

// GetEach reads at most 128 records as of one moment. One that is absent is nil.
func GetEach[R any, P Record[R]](ctx context.Context, kv KV, keys ...Key[R]) ([]*R, error) {
	var read Txn
	for _, key := range keys {
		read.Reads = append(read.Reads, string(key))
	}
	result, err := kv.Txn(ctx, read)
	if err != nil {
		return nil, err
	}
	records := make([]*R, len(keys))
	for i, key := range keys {
		stored, err := decode[R, P](key, result.Values[i])
		if records[i] = stored.Record; err != nil && !errors.Is(err, ErrNotFound) {
			return nil, err
		}
	}
	return records, nil
}

// Listing is the records under a prefix, by the rest of their keys, as of a revision.
type Listing[R any] struct {
	Records  map[string]Stored[R]
	Revision int64
}

// List reads the records under a prefix.
func List[R any, P Record[R]](ctx context.Context, kv KV, prefix Key[R]) (Listing[R], error) {
	values, revision, err := kv.List(ctx, string(prefix))
	if err != nil {
		return Listing[R]{}, err
	}
	listing := Listing[R]{Records: make(map[string]Stored[R], len(values)), Revision: revision}
	for _, value := range values {
		if listing.Records[value.Key[len(prefix):]], err = decode[R, P](Key[R](value.Key), value); err != nil {
			return Listing[R]{}, err
		}
	}
	return listing, nil
}

// Put is a write of a record.
func Put[R any, P Record[R]](key Key[R], record P) Write {
	encoded, err := record.MarshalVT()
	if err != nil {
		panic(fmt.Sprintf("metastore: cannot encode %s: %v", key, err))
	}
	return Write{Key: string(key), Value: append([]byte{formatVersion}, encoded...)}
}

// Delete is a removal of a record.
func Delete[R any](key Key[R]) Write { return Write{Key: string(key)} }

func decode[R any, P Record[R]](key Key[R], value Value) (Stored[R], error) {
	if value.Revision == 0 {
		return Stored[R]{}, fmt.Errorf("%s: %w", key, ErrNotFound)
	}
	if len(value.Data) == 0 {
		return Stored[R]{}, fmt.Errorf("etcd record %s is empty", key)
	}
	if version := value.Data[0]; version != formatVersion {
		return Stored[R]{}, fmt.Errorf("etcd record %s has format version %d, and this binary knows only %d", key, version, formatVersion)
	}
	record := new(R)
	if err := P(record).UnmarshalVT(value.Data[1:]); err != nil {
		return Stored[R]{}, fmt.Errorf("etcd record %s is damaged: %w", key, err)
	}
	return Stored[R]{Record: record, Revision: value.Revision}, nil
}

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
