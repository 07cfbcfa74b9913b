package metastore

import (
	"context"
	"errors"
	"fmt"
)

// recordVersion is the first byte of every value; a protobuf message follows.
const recordVersion = 1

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
	return Write{Key: string(key), Value: append([]byte{recordVersion}, encoded...)}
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
	if version := value.Data[0]; version != recordVersion {
		return Stored[R]{}, fmt.Errorf("etcd record %s has format version %d, and this binary knows only %d", key, version, recordVersion)
	}
	record := new(R)
	if err := P(record).UnmarshalVT(value.Data[1:]); err != nil {
		return Stored[R]{}, fmt.Errorf("etcd record %s is damaged: %w", key, err)
	}
	return Stored[R]{Record: record, Revision: value.Revision}, nil
}
