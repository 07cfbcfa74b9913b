// Package progress shows how far long work has got.
package progress

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/internal/cli/terminal"
	"github.com/varve-io/varve/internal/units"
)

const (
	// Every is how often a line is drawn again.
	Every    = 200 * time.Millisecond
	barWidth = 30
	// QuickWork shows no progress.
	QuickWork = time.Second
)

// Bar redraws one line on a terminal. Anywhere else it prints a line for each tenth.
type Bar struct {
	out      io.Writer
	terminal bool
	Label    string
	total    int64
	Began    time.Time
	tenths   int64
}

// NewBar takes the bytes in all, if those are known.
func NewBar(out io.Writer, total int64) *Bar {
	return &Bar{out: out, terminal: terminal.Is(out), total: total, Began: time.Now()}
}

// HasBegun reports whether it has had anything to show.
func (b *Bar) HasBegun() bool { return b.total > 0 }

// Show takes the bytes that are left.
func (b *Bar) Show(left int64) {
	b.total = max(b.total, left, 1)
	done := b.total - left
	filled := int(done * barWidth / b.total)
	line := b.Label + fmt.Sprintf("[%s%s] %3d%%  %s of %s  %s/s", strings.Repeat("#", filled), strings.Repeat(".", barWidth-filled), done*100/b.total,
		units.Roughly(float64(done)), units.Roughly(float64(b.total)), units.Roughly(float64(done)/time.Since(b.Began).Seconds()))
	if done > 0 && left > 0 {
		line += fmt.Sprintf("  %v left", max(time.Duration(float64(time.Since(b.Began))*float64(left)/float64(done)), time.Second).Round(time.Second))
	}
	if tenths := done * 10 / b.total; b.terminal {
		_, _ = fmt.Fprintf(b.out, "\r%s\x1b[K", line)
	} else if tenths > b.tenths {
		b.tenths = tenths
		_, _ = fmt.Fprintln(b.out, line)
	}
}

// End leaves the line as it is.
func (b *Bar) End() {
	if b.terminal {
		_, _ = fmt.Fprintln(b.out)
	}
}

// Erase makes way for other output.
func (b *Bar) Erase() {
	if b.terminal {
		_, _ = fmt.Fprint(b.out, "\r\x1b[K")
	}
}

// Watch shows a terminal the status of work that has no known end. Anywhere else it is silent.
func Watch(out io.Writer, status func() string) (stop func()) {
	if !terminal.Is(out) {
		return func() {}
	}
	var drawing sync.WaitGroup
	stopped, began := make(chan struct{}), time.Now()
	drawing.Go(func() {
		for wait, erase := QuickWork, ""; ; wait, erase = Every, "\x1b[K" {
			select {
			case <-stopped:
				_, _ = io.WriteString(out, erase)
				return
			case <-time.After(wait):
				// The cursor goes back, so that a warning takes the line's place.
				_, _ = fmt.Fprintf(out, "%s  %v\x1b[K\r", status(), time.Since(began).Round(time.Second))
			}
		}
	})
	return func() {
		close(stopped)
		drawing.Wait()
	}
}

// WatchReading shows how much has been read, and of a file how much there is.
func WatchReading(out io.Writer, verb string, from io.Reader) (counted io.Reader, stop func()) {
	total, read := "", &byteCounter{}
	if file, isFile := from.(*os.File); isFile {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			total = " of " + units.Roughly(float64(info.Size()))
		}
	}
	return io.TeeReader(from, read), Watch(out, func() string { return verb + " " + units.Roughly(float64(read.Load())) + total })
}

type byteCounter struct{ atomic.Int64 }

func (c *byteCounter) Write(p []byte) (int, error) {
	c.Add(int64(len(p)))
	return len(p), nil
}
