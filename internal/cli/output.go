package cli

import (
	"bufio"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/varve-io/varve/internal/cli/jsonl"
	"github.com/varve-io/varve/internal/cli/terminal"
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

// messageWriter prints a message on each line. It leaves a failure to Flush, which reports the first of any write.
type messageWriter struct {
	*bufio.Writer
	// escapes is for a terminal. Anything else gets the bytes.
	asJSON, escapes bool
}

func (w messageWriter) writeText(payload []byte) {
	if w.escapes {
		payload = terminal.AppendLine(w.AvailableBuffer(), payload)
	}
	_, _ = w.Write(payload)
	_ = w.WriteByte('\n')
}

func (w messageWriter) writeJSON(m *jsonl.Stored) { _, _ = w.Write(m.Append(w.AvailableBuffer())) }

func inUTC(unixMillis int64) string {
	return time.UnixMilli(unixMillis).UTC().Format("2006-01-02T15:04:05.000Z")
}
