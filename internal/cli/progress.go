package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/varve-io/varve/internal/units"
)

const (
	progressEvery = 200 * time.Millisecond
	barWidth      = 30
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
	p := &progress{out: out, total: total, began: time.Now()}
	if file, isFile := out.(*os.File); isFile {
		info, err := file.Stat()
		p.terminal = err == nil && info.Mode()&os.ModeCharDevice != 0
	}
	return p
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
