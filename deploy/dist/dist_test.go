package main

import (
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

// program links the module lib on Linux, and the module bare too on macOS.
func program(t *testing.T) string {
	files := fstest.MapFS{}
	for path, content := range map[string]string{
		"go.mod": `module example.com/program
go 1.26.0
require (
	example.com/lib v1.0.0
	example.com/bare v1.1.0
)
replace example.com/lib => ./lib
replace example.com/bare => ./bare
`,
		"main.go":        `package main; import _ "example.com/lib/copied/deep"; func main() {}`,
		"main_darwin.go": `package main; import _ "example.com/bare"`,

		"lib/go.mod":              "module example.com/lib",
		"lib/LICENCE.md":          "the licence of lib",
		"lib/NOTICE":              "the notice of lib",
		"lib/copied/COPYING":      "the licence of what lib copied",
		"lib/copied/deep/deep.go": "package deep",
		"lib/unused/LICENSE":      "not linked",

		"bare/go.mod":     "module example.com/bare",
		"bare/NOTICE":     "a notice is no licence",
		"bare/license.go": "package bare",
	} {
		files[path] = &fstest.MapFile{Data: []byte(content)}
	}
	dir := t.TempDir()
	if err := os.CopyFS(dir, files); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestNoticesAreThoseOfWhatIsLinked(t *testing.T) {
	dir := program(t)
	text, err := notices(dir, ".", platform{"linux", "amd64"})
	if err != nil {
		t.Fatal(err)
	}
	for part, want := range map[string]bool{
		"Go " + runtime.Version(): true, "The Go Authors": true, "example.com/lib v1.0.0": true,
		"the licence of lib": true, "the notice of lib": true, "--- copied/COPYING\n\nthe licence of what lib copied": true,
		"not linked": false, "example.com/bare": false, "example.com/program": false, dir: false,
	} {
		if strings.Contains(string(text), part) != want {
			t.Errorf("that the notices hold %q is %v", part, !want)
		}
	}
}

func TestAModuleWithoutALicenceFailsTheBuild(t *testing.T) {
	_, err := notices(program(t), ".", platform{"darwin", "arm64"})
	if err == nil || !strings.Contains(err.Error(), "example.com/bare v1.1.0 is linked, but has no licence file") {
		t.Fatalf("got %v", err)
	}
}

func TestImageNames(t *testing.T) {
	for _, c := range [][3]string{
		{"varve:dev", "v1.2.3+dirty", "varve:dev varve:v1.2.3-dirty"},
		{"varve:dev", "dev", "varve:dev"},
		{"example.com:5000/varve", "v1.2.3", "example.com:5000/varve:latest example.com:5000/varve:v1.2.3"},
	} {
		if got := imageNames(c[0], c[1]); !slices.Equal(got, strings.Fields(c[2])) {
			t.Errorf("%s at %s is named %q", c[0], c[1], got)
		}
	}
}
