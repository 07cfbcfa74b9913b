package manual

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestBlocksThatAreRunStayWithinTheirTest(t *testing.T) {
	for _, page := range Pages(t) {
		for _, b := range page.Runs() {
			if found := b.Outside(); found != "" {
				t.Errorf("%s:%d names %s; rewrite it, or put <!-- not run: REASON --> before it", page.Path, b.Line, found)
			}
		}
		for _, b := range page.Blocks {
			if slices.Contains([]string{"bash", "shell", "zsh"}, b.Language) {
				t.Errorf("%s:%d: only a block of sh is tested", page.Path, b.Line)
			}
		}
	}
}

var (
	link     = regexp.MustCompile(`\]\(([^)\s]+)\)|(?:src|srcset|href)="([^"]+)"`)
	heading  = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInIDs = regexp.MustCompile(`[^\pL\pN_ -]|\]\([^)]*\)`)
)

// anchors are as GitHub makes them.
func (p Page) anchors() (all []string) {
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(p.Prose, -1) {
		id := strings.ReplaceAll(strings.ToLower(notInIDs.ReplaceAllString(match[1], "")), " ", "-")
		if seen[id]++; seen[id] > 1 {
			id = fmt.Sprint(id, "-", seen[id]-1)
		}
		all = append(all, id)
	}
	return all
}

func TestLinksResolve(t *testing.T) {
	links, anchors := 0, map[string][]string{}
	for _, page := range Pages(t) {
		for _, at := range link.FindAllStringSubmatchIndex(page.Prose, -1) {
			target := page.Prose[max(at[2], at[4]):max(at[3], at[5])]
			if strings.Contains(target, "://") {
				continue
			}
			links++
			file, anchor, _ := strings.Cut(target, "#")
			file = path.Join(path.Dir(page.Path), cmp.Or(file, path.Base(page.Path)))
			if _, err := os.Stat(filepath.Join(Root, file)); err != nil {
				t.Errorf("%s: there is no file %s", page.where(at[0]), file)
				continue
			} else if anchor != "" && anchors[file] == nil {
				anchors[file] = Read(t, file).anchors()
			}
			if anchor != "" && !slices.Contains(anchors[file], anchor) {
				t.Errorf("%s: %s has no heading #%s", page.where(at[0]), file, anchor)
			}
		}
	}
	if links < 100 {
		t.Errorf("only %d links were found", links)
	}
}

// checkout is what a page may name.
type checkout struct {
	paths, tests, targets []string
}

var (
	testFunction = regexp.MustCompile(`(?m)^func ((?:Test|Fuzz|Benchmark)\w+)\(`)
	makeTarget   = regexp.MustCompile(`(?m)^([a-z][\w -]*):`)
)

func readCheckout(t *testing.T) (c checkout) {
	files := os.DirFS(Root)
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		} else if entry.IsDir() && (slices.Contains([]string{".git", ".cache", "bin", "data", "dist"}, name) || entry.Name() == "node_modules") {
			return fs.SkipDir
		}
		c.paths = append(c.paths, name)
		pattern, into := testFunction, &c.tests
		if name == "Makefile" || path.Ext(name) == ".mk" {
			pattern, into = makeTarget, &c.targets
		} else if !strings.HasSuffix(name, "_test.go") {
			return nil
		}
		text, err := fs.ReadFile(files, name)
		for _, match := range pattern.FindAllSubmatch(text, -1) {
			*into = append(*into, strings.Fields(string(match[1]))...)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

var (
	testName   = regexp.MustCompile(`^((?:Test|Fuzz|Benchmark)[A-Z][\w*]*)(/.*)?$`)
	pathOrGlob = regexp.MustCompile(`^[\w.*-]+(/[\w.*-]*)+$|^\w[\w.-]*\.(go|mk|proto)$`)
	sourceFile = regexp.MustCompile(`\.(go|mk|proto|md|js)$`)
)

// lacksPath takes a path from the root, or the end of a source file's.
func (c checkout) lacksPath(word string) bool {
	word = strings.TrimSuffix(strings.TrimSuffix(strings.TrimPrefix(word, "./"), "..."), "/")
	top, _, _ := strings.Cut(word, "/")
	// The second is a folder of a data directory too.
	isRooted := slices.Contains(c.paths, top) && !strings.HasPrefix(word, "bookie/log") && !strings.HasPrefix(word, "bookie/index")
	if !pathOrGlob.MatchString(word) || !isRooted && !sourceFile.MatchString(word) {
		return false
	}
	depth := strings.Count(word, "/") + 1
	return !slices.ContainsFunc(c.paths, func(name string) bool {
		parts := strings.Split(name, "/")
		return matches(word)(strings.Join(parts[max(len(parts)-depth, 0):], "/"))
	})
}

func matches(pattern string) func(string) bool {
	return func(name string) bool {
		matched, _ := path.Match(pattern, name) // A bad pattern matches nothing.
		return matched
	}
}

// elsewhere are the names that look like ours: tests of pulsar-client-go, an object of Kubernetes, and what is written by a run.
var elsewhere = []string{"TestBatchMessageFlushing", "TestZeroQueueConsumer_Nack", "deploy/varve-broker", "bench/logs"}

func TestWhatPagesNameExists(t *testing.T) {
	c := readCheckout(t)
	if !c.lacksPath("docs/none.md") || !c.lacksPath("topic/none.go") || c.lacksPath("manual/*.go") || !slices.Contains(c.targets, "test") {
		t.Fatal("the checkout is misread")
	}
	c.tests, c.paths = append(c.tests, elsewhere...), append(c.paths, elsewhere...)
	for _, page := range Pages(t) {
		for _, code := range page.Code() {
			if test := testName.FindStringSubmatch(code.Text); test != nil && !slices.ContainsFunc(c.tests, matches(test[1])) {
				t.Errorf("%s: there is no %s", code.Where, test[1])
			}
			for _, target := range slices.Concat(Invocations(code.Text, "make")...) {
				if target == strings.ToLower(target) && !strings.ContainsAny(target, "=$") && target[0] != '-' && !slices.ContainsFunc(c.targets, matches(target)) {
					t.Errorf("%s: there is no make target %s", code.Where, target)
				}
			}
			for _, word := range slices.Concat(simpleCommands(code.Text)...) {
				if c.lacksPath(word) {
					t.Errorf("%s: there is no file %s", code.Where, word)
				}
			}
		}
	}
}
