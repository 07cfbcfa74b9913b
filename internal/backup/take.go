package backup

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

// attempts is how often a dump starts over because etcd was compacted under it.
const attempts = 3

// ErrBusy refuses a backup while another is under way, since each holds the metadata in memory.
var ErrBusy = errors.New("this server is taking another backup")

// Cut gives a bookie's files, by name, as they are during a call.
type Cut func(ctx context.Context, during func(context.Context) error) (files map[string]*io.SectionReader, release func(), err error)

// Source is what backups are taken of.
type Source struct {
	Etcd *metastore.Etcd
	// Log is a standalone server's, and otherwise nil.
	Log Cut
	// Local takes whatever one member of etcd has, which may be behind.
	Local bool
}

// Taker takes one backup at a time.
type Taker struct {
	Source
	busy atomic.Bool
}

// Snapshot is a backup that has yet to be written. It must be closed.
type Snapshot struct {
	Header
	records metastore.Dump
	files   map[string]*io.SectionReader
	release func()
	taker   *Taker
}

// Take has the log and the metadata as of the same moment.
func (t *Taker) Take(ctx context.Context, metadataOnly bool) (s *Snapshot, err error) {
	if t.busy.Swap(true) {
		return nil, ErrBusy
	}
	for range attempts {
		if s, err = t.take(ctx, t.Log != nil && !metadataOnly); !errors.Is(err, metastore.ErrCompacted) {
			break
		}
	}
	t.busy.Store(err == nil)
	return s, err
}

func (t *Taker) take(ctx context.Context, withLog bool) (_ *Snapshot, err error) {
	s := &Snapshot{Header: Header{WithLog: withLog}, release: func() {}, taker: t}
	mark := func(ctx context.Context) (err error) {
		s.Revision, err = t.Etcd.Revision(ctx, t.Local)
		s.Taken = time.Now().UTC().Truncate(time.Millisecond)
		return err
	}
	if withLog {
		s.files, s.release, err = t.Log(ctx, mark)
	} else {
		err = mark(ctx)
	}
	if err != nil {
		return nil, err
	}
	s.records, err = t.Etcd.Dump(ctx, s.Revision, t.Local)
	cluster, clusterErr := s.records.Cluster()
	if err = cmp.Or(err, clusterErr); err != nil {
		s.release()
		return nil, err
	}
	s.describe(cluster)
	return s, nil
}

func (h *Header) describe(cluster *metapb.Cluster) {
	h.Cluster, h.ClusterID, h.ClusterFormat = cluster.GetName(), cluster.GetId(), metastore.FormatOf(cluster)
}

// Of is a backup of metadata that has been read already.
func Of(records metastore.Dump, revision int64) (*Snapshot, error) {
	cluster, err := records.Cluster()
	header := Header{Taken: time.Now().UTC().Truncate(time.Millisecond), Revision: revision}
	header.describe(cluster)
	return &Snapshot{Header: header, records: records, release: func() {}, taker: &Taker{}}, err
}

// Close makes way for the next.
func (s *Snapshot) Close() {
	s.release()
	s.taker.busy.Store(false)
}

// metadataBytes is about what a backup with no log takes.
func (s *Snapshot) metadataBytes() (bytes int64) {
	for key, value := range s.records {
		bytes += int64(frameOverheadBytes + 4 + len(key) + len(value))
	}
	return bytes + 1024
}

// Write gives the same bytes each time.
func (s *Snapshot) Write(to io.Writer) error {
	e := newEncoder(to)
	err := s.encode(e)
	if err != nil {
		_ = e.frame(frameFailure, []byte(err.Error())) // It may be the writer that has failed.
	} else {
		err = e.frame(frameEnd)
	}
	return cmp.Or(err, e.out.Flush())
}

func (s *Snapshot) encode(e *encoder) error {
	header, err := json.Marshal(s.Header)
	if err := cmp.Or(err, e.frame(frameHeader, header)); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(s.records)) {
		if err := e.frame(frameRecord, binary.BigEndian.AppendUint32(nil, uint32(len(key))), []byte(key), s.records[key]); err != nil {
			return err
		}
	}
	buffer := make([]byte, dataBytes)
	for _, name := range slices.Sorted(maps.Keys(s.files)) {
		if err := e.frame(frameFile, []byte(name)); err != nil {
			return err
		}
		for file, offset := s.files[name], int64(0); offset < file.Size(); offset += dataBytes {
			data := buffer[:min(dataBytes, file.Size()-offset)]
			if n, err := file.ReadAt(data, offset); n < len(data) {
				return fmt.Errorf("cannot read %s of the bookie's log: %w", name, err)
			}
			if err := e.frame(frameData, data); err != nil {
				return err
			}
		}
	}
	return nil
}
