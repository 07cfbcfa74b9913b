package cli

import (
	"fmt"
	"regexp"
	"strings"
)

var (
	// plainWord means the same to every shell, with no quotes.
	plainWord = regexp.MustCompile(`^[\pL\pM\pN_@%+:,./-][\pL\pM\pN_@%+:,./=-]*$`)
	// A backslash goes outside the quotes, since fish takes it for an escape within them.
	withinQuotes = strings.NewReplacer("'", `'\''`, `\`, `'\\'`)
)

func shellWord(word string) string {
	switch {
	case plainWord.MatchString(word):
		return word
	case printable(word) == word:
		return "'" + withinQuotes.Replace(word) + "'"
	}
	// What cannot be shown must still come out the same, in any shell.
	var octal strings.Builder
	for _, b := range []byte(word) {
		fmt.Fprintf(&octal, `\%03o`, b)
	}
	return `"$(printf '` + octal.String() + `')"`
}
