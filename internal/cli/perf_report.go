package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/varve-io/varve/internal/cli/terminal"
	"github.com/varve-io/varve/internal/perf"
	"github.com/varve-io/varve/internal/units"
)

const perfColumns = "%8s %10s %9s %9s %9s %9s %9s%s\n"

// perfReport prints a run as a table, or as a JSON object per line.
type perfReport struct {
	out    io.Writer
	asJSON bool
	headed bool
	// err is the first failure to write.
	err error
}

type perfLatency struct {
	Mean float64 `json:"mean"`
	P50  float64 `json:"p50"`
	P99  float64 `json:"p99"`
	P999 float64 `json:"p999"`
	Max  float64 `json:"max"`
}

type perfFigures struct {
	Type              string       `json:"type"`
	Seconds           float64      `json:"seconds"`
	Messages          int64        `json:"messages"`
	Bytes             int64        `json:"bytes"`
	MessagesPerSecond float64      `json:"messagesPerSecond"`
	MiBPerSecond      float64      `json:"mibPerSecond"`
	LatencyMillis     *perfLatency `json:"latencyMs"`
}

func newPerfFigures(kind string, f perf.Figures) perfFigures {
	shown := perfFigures{
		Type: kind, Seconds: thousandths(f.Elapsed.Seconds()), Messages: f.Messages, Bytes: f.Bytes,
		MessagesPerSecond: thousandths(f.MessagesPerSecond()), MiBPerSecond: thousandths(f.BytesPerSecond() / float64(units.MiB)),
	}
	if l := f.Latency; l != nil {
		millis := func(d time.Duration) float64 { return thousandths(d.Seconds() * 1000) }
		shown.LatencyMillis = &perfLatency{millis(l.Mean), millis(l.P50), millis(l.P99), millis(l.P999), millis(l.Max)}
	}
	return shown
}

func thousandths(x float64) float64 { return math.Round(x*1000) / 1000 }

// threeDigits has at least so many that count, down to thousandths, and no exponent.
func threeDigits(x float64) string {
	decimals := 0
	for limit := 100.0; x != 0 && x < limit && decimals < 3; limit /= 10 {
		decimals++
	}
	return fmt.Sprintf("%.*f", decimals, x)
}

type perfSummary struct {
	perfFigures
	WarmUpSeconds float64  `json:"warmUpSeconds"`
	Reconnects    int64    `json:"reconnects"`
	Notes         []string `json:"notes,omitempty"`
	Error         string   `json:"error,omitempty"`
}

func newPerfSummary(span perf.Span, summary perf.Summary, reconnects int64, err error) perfSummary {
	s := perfSummary{perfFigures: newPerfFigures("summary", summary.Figures), WarmUpSeconds: summary.WarmUp.Seconds(), Reconnects: reconnects}
	if summary.WarmUp < span.WarmUp && summary.Messages > 0 {
		s.note("The messages ended within the warm-up, so the summary is of that.")
	}
	if reconnects > 0 {
		s.note("The client had to attach again %s, as when a topic moves or a connection is lost.", units.Counted(reconnects, "time"))
	}
	if err != nil {
		s.Error = oneLine(err.Error())
	}
	return s
}

func (s *perfSummary) note(format string, args ...any) {
	s.Notes = append(s.Notes, fmt.Sprintf(format, args...))
}

// start tells that every producer or consumer is attached.
func (r *perfReport) start(description string) {
	if r.asJSON {
		r.printJSON(struct {
			Type        string `json:"type"`
			Description string `json:"description"`
		}{"start", strings.ReplaceAll(description, "\n", " ")})
		return
	}
	r.printf("%s\n", description)
}

func (r *perfReport) interval(i perf.Interval) {
	f := newPerfFigures("interval", i.Figures)
	if r.asJSON {
		r.printJSON(struct {
			perfFigures
			AtSeconds float64 `json:"atSeconds"`
			WarmUp    bool    `json:"warmUp"`
		}{f, thousandths(i.End.Seconds()), i.WarmUp})
		return
	}
	if !r.headed {
		r.headed = true
		r.printf("\n"+perfColumns, "time", "msg/s", "MiB/s", "p50 ms", "p99 ms", "p99.9 ms", "max ms", "")
	}
	p50, p99, p999, longest, mark := "-", "-", "-", "-", ""
	if l := f.LatencyMillis; l != nil {
		p50, p99, p999, longest = threeDigits(l.P50), threeDigits(l.P99), threeDigits(l.P999), threeDigits(l.Max)
	}
	if i.WarmUp {
		mark = "   warm-up"
	}
	r.printf(perfColumns, i.End.Truncate(100*time.Millisecond), threeDigits(f.MessagesPerSecond), threeDigits(f.MiBPerSecond), p50, p99, p999, longest, mark)
}

// summary takes counts as a row with a tab after its label.
func (r *perfReport) summary(s perfSummary, latencyOf, counts string) {
	var rows strings.Builder
	if s.Messages > 0 {
		fmt.Fprintf(&rows, "measured\t%s in %s s", units.Counted(s.Messages, "message"), threeDigits(s.Seconds))
		if s.WarmUpSeconds > 0 {
			rows.WriteString(", after the warm-up")
		}
		rows.WriteString("\n")
	}
	if s.MessagesPerSecond > 0 {
		fmt.Fprintf(&rows, "rate\t%s msg/s, %s MiB/s\n", threeDigits(s.MessagesPerSecond), threeDigits(s.MiBPerSecond))
	}
	if l := s.LatencyMillis; l != nil {
		fmt.Fprintf(&rows, "latency\tp50 %s, p99 %s, p99.9 %s, max %s, mean %s ms, %s\n",
			threeDigits(l.P50), threeDigits(l.P99), threeDigits(l.P999), threeDigits(l.Max), threeDigits(l.Mean), latencyOf)
	}
	rows.WriteString(counts + "\n")
	for _, note := range s.Notes {
		rows.WriteString("note\t" + note + "\n")
	}
	r.printf("\n%s", align(rows.String()))
}

func (r *perfReport) printJSON(object any) {
	encoded, _ := json.Marshal(object) // It holds only text and finite numbers.
	r.printf("%s\n", terminal.AppendJSON(nil, encoded))
}

func (r *perfReport) printf(format string, args ...any) {
	if _, err := fmt.Fprintf(r.out, format, args...); err != nil && r.err == nil {
		r.err = fmt.Errorf("cannot write the output: %w", err)
	}
}
