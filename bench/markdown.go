package main

import (
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/varve-io/varve/bench/internal/stats"
)

const unknown = "n/a"

// table is a titled Markdown table, padded so that it also reads well in a terminal.
type table struct {
	title, note string
	header      []string
	rows        [][]string
}

func (t *table) add(cells ...string) { t.rows = append(t.rows, cells) }

// String is empty for a table without rows.
func (t table) String() string {
	if len(t.rows) == 0 {
		return ""
	}
	widths := make([]int, len(t.header))
	for _, row := range append([][]string{t.header}, t.rows...) {
		for i, text := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(text), len("--:"))
		}
	}
	rule := []string{strings.Repeat("-", widths[0])}
	for _, width := range widths[1:] {
		rule = append(rule, strings.Repeat("-", width-1)+":")
	}

	out := fmt.Appendf(nil, "\n### %s\n\n", t.title)
	for _, row := range append([][]string{t.header, rule}, t.rows...) {
		out = fmt.Appendf(out, "| %-*s |", widths[0], row[0])
		for i, text := range row[1:] {
			out = fmt.Appendf(out, " %*s |", widths[i+1], text)
		}
		out = append(out, '\n')
	}
	if t.note != "" {
		out = fmt.Appendf(out, "\n%s\n", t.note)
	}
	return string(out)
}

// number has three significant digits, which is more than a benchmark repeats to.
func number(value float64) string {
	switch {
	case math.IsNaN(value):
		return unknown
	case value < 0:
		return "-" + number(-value)
	case value >= 999_500:
		return number(value/1e6) + "M"
	case value >= 999.5:
		return number(value/1e3) + "k"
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

func withUnit(value float64, unit string) string {
	if math.IsNaN(value) {
		return unknown
	}
	return number(value) + unit
}

// summary is the median of the rounds, with their spread.
func summary(values []float64) string {
	median, spread := number(stats.Median(values)), stats.Spread(values)
	if len(values) < 2 || math.IsNaN(spread) {
		return median
	}
	return fmt.Sprintf("%s ±%.0f%%", median, 100*spread)
}
