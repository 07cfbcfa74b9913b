package cli

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// align lines up columns that are separated by tabs.
func align(text string) string {
	var aligned strings.Builder
	table := tabwriter.NewWriter(&aligned, 0, 0, 3, ' ', 0)
	_, _ = io.WriteString(table, text) // A Builder never fails.
	_ = table.Flush()
	return aligned.String()
}

// printable quotes what would break a line or a column, or steer the terminal.
func printable(text string) string {
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// listed joins names, and quotes any that could be read as two, or as none.
func listed(items []string) string {
	if len(items) == 0 {
		return "-"
	}
	shown := make([]string, len(items))
	for i, item := range items {
		if shown[i] = printable(item); item == "-" || strings.Contains(item, ",") {
			shown[i] = strconv.Quote(item)
		}
	}
	return strings.Join(shown, ", ")
}

// printableJSON escapes what encoding/json leaves, and a terminal might obey.
func printableJSON(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if r == '\n' || unicode.IsPrint(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	return safe.String()
}
