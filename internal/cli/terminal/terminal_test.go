package terminal

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestOnlyWhatCouldSteerIsEscaped(t *testing.T) {
	for line, want := range map[string]string{
		"a\tb \\ é 日本\u3000👩\u200d💻": "a\tb \\ é 日本\u3000👩\u200d💻",
		"\x1b]0;title\a\r\n":         `\x1b]0;title\a\r\n`,
		"\x9b\u009b\x7f\u202e":       `\x9b\u009b\x7f\u202e`,
	} {
		if got := string(AppendLine(nil, []byte(line))); got != want {
			t.Errorf("%q gives %q; want %q", line, got, want)
		}
	}
}

func FuzzNoControlGetsThrough(f *testing.F) {
	f.Add("\x1b[2J\u009b\xc2\x7f\U000e0001\n")
	f.Fuzz(func(t *testing.T, text string) {
		encoded, _ := json.Marshal(text)
		safe := AppendJSON(nil, encoded)
		var before, after string
		if json.Unmarshal(encoded, &before) != nil || json.Unmarshal(safe, &after) != nil || before != after {
			t.Fatalf("%s has become %s", encoded, safe)
		}
		if shown := string(AppendLine(safe, []byte(text))); !utf8.ValidString(shown) || strings.ContainsFunc(shown, func(r rune) bool { return unicode.IsControl(r) && r != '\t' }) {
			t.Fatalf("%q is shown as %q", text, shown)
		}
	})
}
