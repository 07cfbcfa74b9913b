package contexts

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fileWith(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "contexts.yaml")
	must(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func TestAnEditKeepsCommentsAndLinksAndHidesTheFile(t *testing.T) {
	target := fileWith(t, "\ufeff# Mine.\r\nversion: 1\r\ncurrent: old\r\ncontexts:\r\n  old:\r\n  prod:\r\n    url: a # The first.\r\n    tls-ca: ca.crt\r\n    token: t")
	link := filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(target, link))
	must(t, Edit(link, func(f *File) error {
		f.Delete("old")
		f.Set("prod", map[string]string{"url": "b", "token": ""})
		f.Set("007", map[string]string{"token": "null"})
		return nil
	}))
	text, err := os.ReadFile(target)
	must(t, err)
	if want := "# Mine.\nversion: 1\ncontexts:\n  prod:\n    url: b # The first.\n    tls-ca: ca.crt\n  \"007\":\n    token: \"null\"\n"; string(text) != want {
		t.Errorf("the file is:\n%s", text)
	}
	info, err := os.Stat(target)
	must(t, err)
	f, err := Load(target)
	must(t, err)
	if ca := f.Find("prod").Settings["tls-ca"]; ca != filepath.Join(filepath.Dir(target), "ca.crt") || info.Mode() != 0o600 {
		t.Errorf("the authority is %s, and the mode %v", ca, info.Mode())
	}
}

func TestEditsAtOnceAreAllKept(t *testing.T) {
	const count = 8
	path := filepath.Join(t.TempDir(), "new", "contexts.yaml")
	var editors sync.WaitGroup
	for i := range count {
		editors.Go(func() {
			if err := Edit(path, func(f *File) error {
				f.Set(fmt.Sprint("c", i), map[string]string{"url": "a"})
				return nil
			}); err != nil {
				t.Error(err)
			}
		})
	}
	editors.Wait()
	if f, err := Load(path); err != nil || len(f.Contexts) != count {
		t.Fatalf("got %+v, %v", f, err)
	}
}

func TestABadFileIsNamedWithItsLineAndNeverReplaced(t *testing.T) {
	for text, cause := range map[string]string{
		"other: x\nversion: 2":                             `line 2: it has version "2"`,
		"contexts:\n  a:\n    adminurl: x":                 `line 3: unknown key "adminurl"`,
		"contexts:\n  a:\n  a:":                            "line 3: a is already on line 2",
		"contexts:\n  - a":                                 "line 2: expected",
		"contexts:\n\ta:":                                  "line 2 is indented with a tab",
		"current:\u00a0a\ncontexts:":                       "line 1 has a no-break space",
		"contexts:\n  a b:":                                "line 2: context name",
		"contexts:\n  a:\n    token: x\n    token-file: y": "line 4: context a has both",
		"contexts:\n  a: &a {url: x}\n  b: *a":             "line 3: expected",
		"current: a\n---\ncurrent: b":                      "line 2: a second document",
		"# " + strings.Repeat("x", 1<<20) + "\ncurrent: a": "larger than 1048576 bytes",
	} {
		path := fileWith(t, text)
		err := Edit(path, func(*File) error { return nil })
		if after, _ := os.ReadFile(path); err == nil || !strings.Contains(err.Error(), path+": ") || !strings.Contains(err.Error(), cause) || string(after) != text {
			t.Errorf("%.50q fails with %v", text, err)
		}
	}
}
