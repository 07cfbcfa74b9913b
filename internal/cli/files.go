package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/vfs"
)

const privateMode, publicMode = 0o600, 0o644

type newFile struct {
	path    string
	content []byte
	mode    os.FileMode
}

// createFiles writes all of them or none, and never over one that exists.
func createFiles(files ...newFile) error {
	for i, file := range files {
		if err := file.create(); err != nil {
			for _, written := range files[:i] {
				_ = os.Remove(written.path)
			}
			return err
		}
	}
	return nil
}

func (f newFile) create() error {
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, f.mode)
	if errors.Is(err, os.ErrExist) {
		return errExists(f.path)
	} else if err != nil {
		return err
	}
	_, err = file.Write(f.content)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		_ = os.Remove(f.path)
	}
	return err
}

func errExists(path string) error {
	return coded(exitConflict, fmt.Errorf("%s already exists, and is never overwritten; move it, or choose another name", path))
}

// createPrivately gives the file its name only once it is whole and synced.
func createPrivately(path string, write func(io.Writer) error) error {
	refuseExisting := func() error {
		if _, err := os.Lstat(path); err == nil {
			return errExists(path)
		}
		return nil
	}
	if err := refuseExisting(); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.part")
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		return fmt.Errorf("cannot create %s: %w", path, pathErr.Err)
	} else if err != nil {
		return err
	}
	if err = write(file); err == nil {
		err = file.Sync()
	}
	if err = cmp.Or(err, file.Close(), refuseExisting()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
		return err
	}
	dir, err := vfs.OpenDir(filepath.Dir(path))
	if err != nil {
		return err
	}
	return dir.Sync()
}

// openInput takes - for standard input.
func openInput(command *cobra.Command, path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(command.InOrStdin()), nil
	}
	return os.Open(path)
}
