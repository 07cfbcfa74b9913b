package textfile

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func readAll(lines *Lines) (all []string, err error) {
	for {
		line, err := lines.Next()
		if err != nil {
			return all, err
		}
		all = append(all, string(line))
	}
}

func TestLines(t *testing.T) {
	const most = bufferBytes + 10
	long := strings.Repeat("x", most)
	for _, test := range []struct {
		input string
		exact bool
		want  []string
	}{
		{input: ""},
		{input: "a\n\nb", want: []string{"a", "", "b"}},
		{input: "\xef\xbb\xbfa\r\n\r\nb\n\xff\r\n", want: []string{"a", "", "b", "\xff"}},
		{input: "\xff\xfe\xe9\x00\r\x00\n\x00b\x00", want: []string{"é", "b"}},
		{input: "a\n\xef\xbb\xbfb\r\n", want: []string{"a", "\ufeffb\r"}},
		{input: "\xff\n", want: []string{"\xff"}},
		{input: "\xef\xbb\xbfa\r\n", exact: true, want: []string{"\ufeffa\r"}},
		{input: long + "\r\n" + long, want: []string{long, long}},
	} {
		if got, err := readAll(NewLines(strings.NewReader(test.input), most, test.exact)); !slices.Equal(got, test.want) || !errors.Is(err, io.EOF) {
			t.Errorf("%.40q gives %.40q, %v", test.input, got, err)
		}
	}
}

func TestNoPartOfALineIsGiven(t *testing.T) {
	for cause, rest := range map[string]io.Reader{
		"limit of 8 bytes": strings.NewReader(strings.Repeat("x", 3*bufferBytes)), "disk": iotest.ErrReader(errors.New("disk")),
	} {
		lines := NewLines(io.MultiReader(strings.NewReader("a\npart"), rest), 8, false)
		if got, err := readAll(lines); !slices.Equal(got, []string{"a"}) || lines.Number != 2 || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %.40q, and at line %d: %v", got, lines.Number, err)
		}
	}
}

func TestBareCarriageReturnsAreNotGuessedAt(t *testing.T) {
	if line, err := NewLines(strings.NewReader("a\rb\r"), 8, false).Next(); !errors.Is(err, ErrBareReturns) {
		t.Errorf("got %q, %v", line, err)
	}
}

func TestWhatOnlyStartsAsUTF16IsRefused(t *testing.T) {
	for _, input := range []string{"\xff\xfea\x00\n", "\xfe\xff\xd8\x3d\x00a", "\xff\xfe\x00\x00a\x00\x00\x00"} {
		if line, err := NewLines(strings.NewReader(input), 8, false).Next(); !errors.Is(err, ErrNotUTF16) {
			t.Errorf("%q gives %q, %v", input, line, err)
		}
	}
}
