package index

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/dgraph-io/badger/v4/pb"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"
	"github.com/dgraph-io/ristretto/v2/z"
	"google.golang.org/protobuf/proto"
)

// verifyTables checks Badger's tables before Badger does. It opens them on
// goroutines of its own, where a damaged one would end the process.
func verifyTables(dir string) error {
	files, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	// A table that a crash left half written is not in the manifest, and Badger deletes it.
	live, err := liveTables(dir)
	if err != nil {
		return err
	}
	for _, file := range files {
		if id, isTable := table.ParseFileID(file.Name()); isTable && live[id] {
			if err := verifyTable(filepath.Join(dir, file.Name())); err != nil {
				return fmt.Errorf("%s: %w", file.Name(), err)
			}
		}
	}
	return nil
}

func liveTables(dir string) (map[uint64]bool, error) {
	file, err := os.Open(filepath.Join(dir, badger.ManifestFilename))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	manifest, _, err := badger.ReplayManifestFile(file, 0, badgerOptions(dir))
	live := map[uint64]bool{}
	for id := range manifest.Tables {
		live[id] = true
	}
	return live, err
}

func verifyTable(path string) error {
	mapped, err := z.OpenMmapFile(path, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer func() {
		_ = z.Munmap(mapped.Data)
		_ = mapped.Fd.Close()
	}()
	if err := verifyFooter(mapped.Data); err != nil {
		return err
	}
	_, err = table.OpenTable(mapped, table.Options{ChkMode: options.OnTableAndBlockRead, BlockSize: 4 << 10, ReadOnly: true})
	return err
}

// verifyFooter guards the lengths that Badger trusts on pain of log.Fatal. A table
// ends: block index, u32 its size, checksum of it, u32 its size.
func verifyFooter(data []byte) error {
	var parts [2][]byte
	for i := range parts {
		end := len(data) - 4
		if end < 0 || int64(binary.BigEndian.Uint32(data[end:])) > int64(end) {
			return errors.New("the table's footer is damaged")
		}
		start := end - int(binary.BigEndian.Uint32(data[end:]))
		parts[i], data = data[start:end], data[:start]
	}
	var expected pb.Checksum
	if err := proto.Unmarshal(parts[0], &expected); err != nil {
		return err
	}
	if len(parts[1]) == 0 {
		return errors.New("the table has no block index")
	}
	return y.VerifyChecksum(parts[1], &expected)
}
