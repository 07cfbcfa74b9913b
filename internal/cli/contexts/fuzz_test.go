package contexts

import (
	"maps"
	"slices"
	"testing"

	"github.com/varve-io/varve/internal/cli/textfile"
	"github.com/varve-io/varve/internal/testkit/frugal"
)

// FuzzFile checks that an edit of any file that can be read changes that context alone.
func FuzzFile(f *testing.F) {
	made, err := decode("", nil)
	if err != nil {
		f.Fatal(err)
	}
	made.Set("prod", map[string]string{"url": "a:1,b:2", "token": "null", "tls-ca": "ca.crt"})
	made.Use("prod")
	written, _ := made.encode() // It is small.
	for _, text := range []string{string(written), "# Only this.", "---\n", "~", "\ufeffcontexts: {a: , b: {url: [a, b]}} # c\r\n", "contexts: &a\n  new: *a", "version: 2"} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var file *File
		var err error
		frugal.Check(t, len(text), 0, func() {
			if text, err = textfile.DecodeSettings(text); err == nil {
				file, err = decode("/contexts.yaml", text)
			}
		})
		if err != nil || file.Find("new") != nil {
			return
		}
		file.Set("new", map[string]string{"url": "x"})
		edited, err := file.encode()
		if err != nil {
			return // The file is then left as it was.
		}
		after, err := decode(file.Path, edited)
		want := slices.Concat(file.Contexts, []Context{{Name: "new", Settings: map[string]string{"url": "x"}}})
		if err != nil || after.Current != file.Current || !slices.EqualFunc(after.Contexts, want, func(a, b Context) bool { return a.Name == b.Name && maps.Equal(a.Settings, b.Settings) }) {
			t.Errorf("%q becomes %q: %v", text, edited, err)
		}
	})
}
