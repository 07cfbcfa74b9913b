package cli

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
	progressEvery = 200 * time.Millisecond
	barWidth      = 30
	// quickWork shows no progress.
	quickWork = time.Second
)

// progress redraws one line on a terminal. Anywhere else it prints a line for each tenth.
type progress struct {
	out      io.Writer
	terminal bool
	label    string
	total    int64
	began    time.Time
	tenths   int64
}

func newProgress(out io.Writer, total int64) *progress {
	return &progress{out: out, terminal: terminal.Is(out), total: total, began: time.Now()}
}

func (p *progress) show(left int64) {
	p.total = max(p.total, left, 1)
	done := p.total - left
	filled := int(done * barWidth / p.total)
	line := p.label + fmt.Sprintf("[%s%s] %3d%%  %s of %s  %s/s", strings.Repeat("#", filled), strings.Repeat(".", barWidth-filled), done*100/p.total,
		units.Roughly(float64(done)), units.Roughly(float64(p.total)), units.Roughly(float64(done)/time.Since(p.began).Seconds()))
	if done > 0 && left > 0 {
		line += fmt.Sprintf("  %v left", max(time.Duration(float64(time.Since(p.began))*float64(left)/float64(done)), time.Second).Round(time.Second))
	}
	if tenths := done * 10 / p.total; p.terminal {
		_, _ = fmt.Fprintf(p.out, "\r%s\x1b[K", line)
	} else if tenths > p.tenths {
		p.tenths = tenths
		_, _ = fmt.Fprintln(p.out, line)
	}
}

func (p *progress) end() {
	if p.terminal {
		_, _ = fmt.Fprintln(p.out)
	}
}

// erase makes way for other output.
func (p *progress) erase() {
	if p.terminal {
		_, _ = fmt.Fprint(p.out, "\r\x1b[K")
	}
}

// watch shows a terminal the status of work that has no known end. Anywhere else it is silent.
func watch(out io.Writer, status func() string) (stop func()) {
	if !terminal.Is(out) {
		return func() {}
	}
	var drawing sync.WaitGroup
	stopped, began := make(chan struct{}), time.Now()
	drawing.Go(func() {
		for wait, erase := quickWork, ""; ; wait, erase = progressEvery, "\x1b[K" {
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

// watchReading shows how much has been read, and of a file how much there is.
func watchReading(out io.Writer, verb string, from io.Reader) (counted io.Reader, stop func()) {
	total, read := "", &byteCounter{}
	if file, isFile := from.(*os.File); isFile {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			total = " of " + units.Roughly(float64(info.Size()))
		}
	}
	return io.TeeReader(from, read), watch(out, func() string { return verb + " " + units.Roughly(float64(read.Load())) + total })
}

type byteCounter struct{ atomic.Int64 }

func (c *byteCounter) Write(p []byte) (int, error) {
	c.Add(int64(len(p)))
	return len(p), nil
}
