// Package terminal keeps bytes that came from elsewhere from steering a terminal.
package terminal

import (
	"fmt"
	"os"
	"strconv"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/sys/unix"
)

// Is reports whether a reader or a writer is a terminal.
func Is(stream any) bool {
	file, isFile := stream.(*os.File)
	if !isFile {
		return false
	}
	_, err := unix.IoctlGetWinsize(int(file.Fd()), unix.TIOCGWINSZ)
	return err == nil
}

// isHarmless has the two joiners, which emoji and several scripts need.
func isHarmless(r rune) bool {
	return ' ' <= r && r <= '~' || unicode.IsGraphic(r) || r == '\u200c' || r == '\u200d'
}

// AppendLine writes as Go escapes whatever is not text of one line. Tabs stay.
func AppendLine(to, line []byte) []byte { return appendEscaped(to, line, false) }

// Text is AppendLine for text whose newlines are our own.
func Text(text string) string { return string(appendEscaped(nil, []byte(text), true)) }

func appendEscaped(to, text []byte, keepNewlines bool) []byte {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch {
		case r == utf8.RuneError && size == 1:
			to = fmt.Appendf(to, `\x%02x`, text[0])
		case isHarmless(r) || r == '\t' || r == '\n' && keepNewlines:
			to = append(to, text[:size]...)
		default:
			quoted := strconv.QuoteRuneToASCII(r)
			to = append(to, quoted[1:len(quoted)-1]...)
		}
		text = text[size:]
	}
	return to
}

// AppendJSON escapes what encoding/json leaves, and a terminal might obey. The JSON means what it did.
func AppendJSON(to, encoded []byte) []byte {
	for _, r := range string(encoded) {
		if r == '\n' || isHarmless(r) {
			to = utf8.AppendRune(to, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			to = fmt.Appendf(to, `\u%04x`, unit)
		}
	}
	return to
}
