// Package markdown writes figures and tables for the benchmarks' reports.
package markdown

import (
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/varve-io/varve/bench/internal/stats"
)

// Unknown stands for a figure that was not measured.
const Unknown = "n/a"

// Table is a titled Markdown table, padded so that it also reads well in a terminal.
type Table struct {
	Title, Note string
	Header      []string
	Rows        [][]string
}

// Add appends a row.
func (t *Table) Add(cells ...string) { t.Rows = append(t.Rows, cells) }

// Targets is an empty table for AddVerdict.
func Targets(title string) Table {
	return Table{Title: title, Header: []string{"measure", "target", "measured", "result"}}
}

// AddVerdict appends a target's row. A value that is NaN neither meets nor misses it.
func (t *Table) AddVerdict(measure, target string, value float64, unit string, met bool) {
	result := "missed"
	if math.IsNaN(value) {
		result = "not measured"
	} else if met {
		result = "met"
	}
	t.Add(measure, target, WithUnit(value, unit), result)
}

// String is empty for a table without rows.
func (t Table) String() string {
	if len(t.Rows) == 0 {
		return ""
	}
	widths := make([]int, len(t.Header))
	for _, row := range append([][]string{t.Header}, t.Rows...) {
		for i, text := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(text), len("--:"))
		}
	}
	rule := []string{strings.Repeat("-", widths[0])}
	for _, width := range widths[1:] {
		rule = append(rule, strings.Repeat("-", width-1)+":")
	}

	out := fmt.Appendf(nil, "\n### %s\n\n", t.Title)
	for _, row := range append([][]string{t.Header, rule}, t.Rows...) {
		out = fmt.Appendf(out, "| %-*s |", widths[0], row[0])
		for i, text := range row[1:] {
			out = fmt.Appendf(out, " %*s |", widths[i+1], text)
		}
		out = append(out, '\n')
	}
	if t.Note != "" {
		out = fmt.Appendf(out, "\n%s\n", t.Note)
	}
	return string(out)
}

// Number has three significant digits, which is more than a benchmark repeats to.
func Number(value float64) string {
	switch {
	case math.IsNaN(value):
		return Unknown
	case value < 0:
		return "-" + Number(-value)
	case value >= 999_500_000:
		return Number(value/1e9) + "G"
	case value >= 999_500:
		return Number(value/1e6) + "M"
	case value >= 999.5:
		return Number(value/1e3) + "k"
	case value >= 99.95:
		return fmt.Sprintf("%.0f", value)
	case value >= 9.995:
		return fmt.Sprintf("%.1f", value)
	case value >= 0.9995:
		return fmt.Sprintf("%.2f", value)
	default:
		return fmt.Sprintf("%.3f", value)
	}
}

// WithUnit is Number with a suffix.
func WithUnit(value float64, unit string) string {
	if math.IsNaN(value) {
		return Unknown
	}
	return Number(value) + unit
}

// Summary is the median of the rounds, with their spread.
func Summary(values []float64) string {
	median, spread := Number(stats.Median(values)), stats.Spread(values)
	if len(values) < 2 || math.IsNaN(spread) {
		return median
	}
	return fmt.Sprintf("%s ±%.0f%%", median, 100*spread)
}
