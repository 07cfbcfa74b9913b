package backup

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/varve-io/varve/metastore"
)

// maxFiles is a petabyte of segments.
const maxFiles = 1 << 22

// plainName can lead nowhere but into the directory that it is given.
var plainName = regexp.MustCompile(`^[0-9a-z][0-9a-z._-]{0,63}$`)

// Reader has read a backup's header. Nothing else of it can be trusted until ReadAll has succeeded.
type Reader struct {
	Header
	// These are set by ReadAll.
	Records  metastore.Dump
	LogBytes int64

	d           *decoder
	recordBytes int
	files       map[string]bool
}

// Files takes a log: Create begins a file, and Write adds to the last one begun.
type Files interface {
	Create(name string) error
	io.Writer
}

// Open reads the header. It refuses a backup of a cluster whose format version this binary does not know.
func Open(from io.Reader) (*Reader, error) {
	d, header, err := newDecoder(from)
	if err != nil {
		return nil, err
	}
	r := &Reader{d: d, Records: metastore.Dump{}, files: map[string]bool{}}
	if json.Unmarshal(header, &r.Header) != nil {
		return nil, d.damaged("it has no header")
	}
	if err := (metastore.Formats{}).Check("the backup's cluster", r.ClusterFormat); err != nil {
		return nil, err
	}
	return r, nil
}

// ReadAll checks the rest. With nil, the log is dropped.
func (r *Reader) ReadAll(log Files) error {
	for {
		kind, body, err := r.d.next()
		switch {
		case err != nil:
		case kind == frameEnd:
			return r.finish()
		case kind == frameFailure:
			err = fmt.Errorf("the server could not finish the backup: %.1000q", body)
		case kind == frameRecord:
			err = r.addRecord(body)
		case kind == frameFile && r.WithLog:
			if err = r.addFile(string(body)); err == nil && log != nil {
				err = log.Create(string(body))
			}
		case kind == frameData && len(r.files) > 0:
			if r.LogBytes += int64(len(body)); log != nil {
				_, err = log.Write(body)
			}
		default:
			err = r.d.damaged("a frame of kind %q is out of place", kind)
		}
		if err != nil {
			return err
		}
	}
}

func (r *Reader) addRecord(body []byte) error {
	if len(body) < 4 || int64(binary.BigEndian.Uint32(body)) > int64(len(body)-4) {
		return r.d.damaged("a record is shorter than its key")
	}
	split := 4 + binary.BigEndian.Uint32(body)
	key := string(body[4:split])
	if _, seen := r.Records[key]; seen || key == "" {
		return r.d.damaged("the key %.100q is empty, or comes twice", key)
	}
	if r.recordBytes += len(body) - 4; r.recordBytes > metastore.MaxDumpBytes {
		return fmt.Errorf("the backup has more than %d bytes of records", metastore.MaxDumpBytes)
	}
	r.Records[key] = slices.Clone(body[split:])
	return nil
}

func (r *Reader) addFile(name string) error {
	switch {
	case !plainName.MatchString(name):
		return fmt.Errorf("the backup has a file named %.100q, which no bookie's log has", name)
	case r.files[name] || len(r.files) == maxFiles:
		return r.d.damaged("the file %s comes twice, or is one too many", name)
	}
	r.files[name] = true
	return nil
}

func (r *Reader) finish() error {
	if _, err := r.d.in.ReadByte(); err == nil {
		return r.d.damaged("something follows its end")
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	if err := r.Records.CheckVersions(); err != nil {
		return err
	}
	cluster, err := r.Records.Cluster()
	if err == nil && (cluster.GetId() != r.ClusterID || cluster.GetName() != r.Cluster || r.WithLog && len(r.files) == 0) {
		err = r.d.damaged("it does not hold what its header says")
	}
	return err
}

// Bytes is how much has been read.
func (r *Reader) Bytes() int64 { return r.d.offset }
