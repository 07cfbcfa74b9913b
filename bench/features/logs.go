package main

import (
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
)

// logFiles keeps the logs of one measurement in dir, or discards them if that is empty.
type logFiles struct {
	dir   string
	files []*os.File
}

func (l *logFiles) create(name string) (io.Writer, error) {
	if l.dir == "" {
		return io.Discard, nil
	}
	if err := os.MkdirAll(l.dir, 0o755); err != nil {
		return nil, err
	}
	file, err := os.Create(filepath.Join(l.dir, name+".log"))
	if err != nil {
		return nil, err
	}
	l.files = append(l.files, file)
	return file, nil
}

func (l *logFiles) logger(name string) (*slog.Logger, error) {
	if l.dir == "" {
		return slog.New(slog.DiscardHandler), nil
	}
	file, err := l.create(name)
	if err != nil {
		return nil, err
	}
	return slog.New(slog.NewTextHandler(file, nil)), nil
}

func (l *logFiles) close() (err error) {
	for _, file := range l.files {
		err = errors.Join(err, file.Close())
	}
	return err
}
