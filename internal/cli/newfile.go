package cli

import (
	"errors"
	"fmt"
	"os"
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
		return fmt.Errorf("%s already exists, and is never overwritten", f.path)
	} else if err != nil {
		return err
	}
	_, err = file.Write(f.content)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		_ = os.Remove(f.path)
	}
	return err
}
