package main

import (
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/varve-io/varve/bench/internal/host"
)

// readSizes has several, because one that suits the disk badly would understate its limit and flatter Varve.
var readSizes = []int{256 << 10, 2 << 20, 16 << 20}

const (
	mostProbeBytes = 512 << 20
	longestProbe   = 250 * time.Millisecond
)

// diskProbe is a directory with one file of random bytes.
type diskProbe string

func (p diskProbe) file() string { return filepath.Join(string(p), "probe") }

func (p diskProbe) write(bytes int64) error {
	if err := os.MkdirAll(string(p), 0o755); err != nil {
		return err
	}
	file, err := os.Create(p.file())
	if err != nil {
		return err
	}
	random := io.LimitReader(rand.NewChaCha8([32]byte{}), min(bytes, mostProbeBytes))
	// Hiding the file's ReadFrom makes the copy use this buffer.
	_, err = io.CopyBuffer(struct{ io.Writer }{file}, random, make([]byte, 1<<20))
	return errors.Join(err, file.Sync(), file.Close())
}

// bestRead is in bytes a second, for each of readModes, at the best of readSizes.
func (p diskProbe) bestRead() (map[string]float64, error) {
	best := map[string]float64{}
	for mode, flags := range readModes {
		for _, size := range readSizes {
			rate, err := p.coldRead(flags, size)
			if flags != 0 && errors.Is(err, syscall.EINVAL) {
				break // This file system has no direct reads.
			} else if err != nil {
				return nil, err
			}
			best[mode] = max(best[mode], rate)
		}
	}
	return best, nil
}

func (p diskProbe) coldRead(flags, size int) (bytesPerSecond float64, err error) {
	if err := host.Evict(string(p)); err != nil {
		return 0, err
	}
	file, err := os.OpenFile(p.file(), os.O_RDONLY|flags, 0)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	// A mapping is aligned, as a direct read needs.
	buffer, err := syscall.Mmap(-1, 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, syscall.Munmap(buffer)) }()
	clear(buffer) // Its page faults are not the disk's.

	start, total := time.Now(), 0
	for read := size; read == size && time.Since(start) < longestProbe; total += read {
		if read, err = file.Read(buffer); err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
	}
	return float64(total) / time.Since(start).Seconds(), nil
}

// bestOf is NaN if nothing could be measured.
func bestOf(rates map[string]float64) float64 {
	best := math.NaN()
	for _, rate := range rates {
		if math.IsNaN(best) || rate > best {
			best = rate
		}
	}
	return best
}
