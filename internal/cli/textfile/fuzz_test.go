package textfile

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/testkit/frugal"
)

func FuzzLines(f *testing.F) {
	for _, text := range []string{"a\n\nb", "a\r\nb\r\n", "a\rb", "\xef\xbb\xbfa\n", "\xff\xfea\x00\r\x00\n\x00", "\xfe\xff\x00a\xd8", "\xff\xfe\x00\x00", strings.Repeat("a", 65)} {
		f.Add([]byte(text), false)
		f.Add([]byte(text), true)
	}
	f.Fuzz(func(t *testing.T, input []byte, exact bool) {
		const mostBytes = 64
		var joined []byte
		var err error
		frugal.Check(t, len(input), 2*bufferBytes, func() {
			for lines := NewLines(bytes.NewReader(input), mostBytes, exact); err == nil; {
				var line []byte
				if line, err = lines.Next(); err == nil && (line == nil || len(line) > mostBytes) {
					t.Fatalf("a line is %#v", line)
				} else if err == nil {
					joined = append(append(joined, line...), '\n')
				}
			}
		})
		want := string(input)
		if !exact {
			want = string(Decode(input))
		}
		if want != "" && !strings.HasSuffix(want, "\n") {
			want += "\n"
		}
		if first, _, _ := strings.Cut(want, "\n"); !exact && strings.HasSuffix(first, "\r") {
			want = strings.ReplaceAll(want, "\r\n", "\n")
		}
		if errors.Is(err, io.EOF) && string(joined) != want || !strings.HasPrefix(want, string(joined)) {
			t.Errorf("%q is read as %q, %v", input, joined, err)
		}
	})
}
