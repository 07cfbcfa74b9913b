package backup

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/frugal"
	"github.com/varve-io/varve/metastore"
)

func sample(fileName string) *Snapshot {
	s := &Snapshot{
		Header:  Header{WithLog: true, Cluster: "c", ClusterID: "1", Taken: time.Unix(0, 0).UTC(), Revision: 7, ClusterFormat: 1},
		records: metastore.Dump{}, files: map[string]*io.SectionReader{fileName: io.NewSectionReader(strings.NewReader("log"), 0, 3)},
	}
	s.records.Apply(metastore.Put(metastore.Key[metapb.Cluster]("cluster"), &metapb.Cluster{Id: "1", Name: "c"}))
	return s
}

func encoded(s *Snapshot) []byte {
	var out bytes.Buffer
	_ = s.Write(&out) // A failure is in the bytes too.
	return out.Bytes()
}

// transcript has each file's name, and then its bytes.
type transcript struct{ strings.Builder }

func (t *transcript) Create(name string) error {
	_, err := t.WriteString(name + ":")
	return err
}

func read(data []byte, log Files) (*Reader, error) {
	r, err := Open(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return r, r.ReadAll(log)
}

const golden = "5641525642414b01" +
	"48000000737b22776974684c6f67223a747275652c22636c7573746572223a2263222c22636c75737465724964223a2231222c2274616b656e223a2231393730" +
	"2d30312d30315430303a30303a30305a222c227265766973696f6e223a372c22636c7573746572466f726d617456657273696f6e223a317d4d584c26" +
	"520000001200000007636c7573746572010a01311201632fc5b2be" +
	"46000000086d616e6966657374b9d58bb6" +
	"44000000036c6f67029faa91" +
	"45000000002f21ebfc"

func TestBytesAreAsDrawn(t *testing.T) {
	s, log := sample("manifest"), &transcript{}
	if got := hex.EncodeToString(encoded(s)); got != golden {
		t.Fatal(got)
	}
	r, err := read(encoded(s), log)
	if err != nil || r.Header != s.Header || !bytes.Equal(r.Records["cluster"], s.records["cluster"]) || log.String() != "manifest:log" {
		t.Fatal(r, err, log)
	}
}

func TestEveryCutAndEveryFlippedBitIsRefused(t *testing.T) {
	whole := encoded(sample("manifest"))
	for at := range whole {
		_, err := read(whole[:at], nil)
		if at > len(magic) {
			testkit.WantError(t, err, "cut short")
		} else {
			testkit.WantError(t, err, "not a backup")
		}
		for bit := range 8 {
			flipped := slices.Clone(whole)
			flipped[at] ^= 1 << bit
			if _, err := read(flipped, nil); at >= len(magic) {
				testkit.WantError(t, err, "damaged")
			} else if err == nil {
				t.Fatalf("byte %d of the mark is not checked", at)
			}
		}
	}
}

type brokenDisk struct{}

func (brokenDisk) ReadAt([]byte, int64) (int, error) { return 0, errors.New("the disk is broken") }

func TestRefusalsNameTheirCause(t *testing.T) {
	newer, newerRecord, unread, nameless := encoded(sample("a")), sample("a"), sample("a"), sample("a")
	newerHeader, newerCluster := sample("a"), sample("a")
	newerHeader.ClusterFormat = 98
	newerCluster.records.Apply(metastore.Put(metastore.Key[metapb.Cluster]("cluster"), &metapb.Cluster{Id: "1", Name: "c", FormatVersion: 99}))
	newer[len(magic)], newerRecord.records["topics/x"], unread.files["a"] = 2, []byte{9}, io.NewSectionReader(brokenDisk{}, 0, 1)
	clear(nameless.records)
	for cause, data := range map[string][]byte{
		"backup has format version 2":    sealed(newer),
		"cluster uses format version 98": encoded(newerHeader),
		"cluster uses format version 99": encoded(newerCluster),
		"topics/x has format version 9":  encoded(newerRecord),
		"the disk is broken":             encoded(unread),
		"names no cluster":               encoded(nameless),
		"something follows its end":      append(encoded(sample("a")), 0),
	} {
		_, err := read(data, nil)
		testkit.WantError(t, err, cause)
	}
	for _, name := range []string{"../lock", "/etc/x", "a/b", "..", "", "a\x00"} {
		log := &transcript{}
		_, err := read(encoded(sample(name)), log)
		if testkit.WantError(t, err, "no bookie's log has"); log.Len() > 0 {
			t.Errorf("%q is created", name)
		}
	}
	_, err := Open(iotest.ErrReader(errors.New("is a directory")))
	testkit.WantError(t, err, "is a directory")
}

// FuzzFrames gives each frame a good checksum, so that what is behind that is reached.
func FuzzFrames(f *testing.F) {
	f.Add(byte(frameRecord), []byte("\x00\x00\x00\x01k\x01"))
	f.Add(byte(frameRecord), []byte("\xff\xff\xff\xffk"))
	f.Add(byte(frameFile), []byte("a"))
	f.Add(byte(frameHeader), []byte("{}"))
	f.Fuzz(func(t *testing.T, kind byte, body []byte) {
		var out bytes.Buffer
		e := newEncoder(&out)
		testkit.Must(t, errors.Join(sample("a").encode(e), e.frame(kind, body), e.frame(frameEnd), e.out.Flush()))
		frugal.Check(t, len(body), 0, func() {
			if r, err := read(out.Bytes(), nil); err == nil && len(r.Records)+len(r.files) != 3 && kind != frameData {
				t.Fatal("a frame is accepted, and ignored")
			}
		})
	})
}

// sealed is a copy in which every whole frame has the right checksum.
func sealed(data []byte) []byte {
	data = slices.Clone(data)
	at := min(len(magic)+1, len(data))
	for sum := crc32.Checksum(data[:at], castagnoli); len(data)-at >= frameOverheadBytes; {
		end := at + 5 + int(binary.BigEndian.Uint32(data[at+1:]))
		if end+4 > len(data) {
			break
		}
		sum, at = crc32.Update(sum, castagnoli, data[at:end]), end+4
		binary.BigEndian.PutUint32(data[end:], sum)
	}
	return data
}

// FuzzBackup checks that whatever is accepted can be written again, and then reads the same.
func FuzzBackup(f *testing.F) {
	f.Add(encoded(sample("manifest")))
	f.Add([]byte(magic + "\x01H\x00\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, data := range [][]byte{data, sealed(data)} {
			var (
				r   *Reader
				err error
			)
			if frugal.Check(t, len(data), 0, func() { r, err = read(data, &transcript{}) }); err != nil {
				continue
			}
			s := &Snapshot{Header: r.Header, records: r.Records}
			s.WithLog, s.Taken = false, time.Time{}
			again, err := read(encoded(s), nil)
			if err != nil || again.Header != s.Header || !maps.EqualFunc(again.Records, r.Records, bytes.Equal) {
				t.Fatalf("%+v reads back as %+v, %v", r, again, err)
			}
		}
	})
}
