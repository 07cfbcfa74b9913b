// Package manual reads the README and the docs for the tests that hold them to the product.
//
// Every sh block is run, unless a comment on the line before its fence says why not. Another such
// comment has commands that come first, for what the page takes for granted:
//
//	<!-- not run: it needs three hosts -->
//	<!-- given: varve topic create orders -->
//
// A text block that comes straight after an sh block is a part of what that prints.
package manual

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// Root is the checkout, from a package that is two folders down.
const Root = "../.."

// Page is a file of Markdown.
type Page struct {
	// Path starts at the Root.
	Path string
	// Prose has an empty line for each line of a block.
	Prose  string
	Blocks []Block
}

// Block is fenced code.
type Block struct {
	// Line is that of the fence.
	Line           int
	Language, Text string
	NotRun, Given  string
	// Prints is the text block that follows.
	Prints string
}

// Code is a block, or what stands between backticks.
type Code struct {
	// Where is the page and the line.
	Where, Text string
	IsInline    bool
}

// Pages gives the README, CONTRIBUTING.md and the docs.
func Pages(t testing.TB) (pages []Page) {
	docs, err := fs.Glob(os.DirFS(Root), "docs/*.md")
	if err != nil || len(docs) == 0 {
		t.Fatalf("there are no docs: %v", err)
	}
	for _, path := range append(docs, "README.md", "CONTRIBUTING.md") {
		pages = append(pages, Read(t, path))
	}
	return pages
}

// Read takes a path that starts at the Root.
func Read(t testing.TB, path string) Page {
	text, err := os.ReadFile(filepath.Join(Root, path))
	if err != nil {
		t.Fatal(err)
	}
	return parse(path, string(text))
}

var marker = regexp.MustCompile(`^\s*<!-- (not run|given): (.+) -->$`)

func parse(path, text string) Page {
	page, lines := Page{Path: path}, strings.Split(text, "\n")
	var next Block
	followsBlock := false
	for i := 0; i < len(lines); i++ {
		indent, language, isFence := strings.Cut(lines[i], "```")
		switch match := marker.FindStringSubmatch(lines[i]); {
		case match != nil && match[1] == "given":
			next.Given, lines[i] = next.Given+match[2]+"\n", ""
		case match != nil:
			next.NotRun, lines[i] = match[2], ""
		case isFence && strings.TrimSpace(indent) == "":
			next.Line, next.Language, lines[i] = i+1, language, ""
			for i++; i < len(lines)-1 && strings.TrimSpace(lines[i]) != "```"; i++ {
				next.Text, lines[i] = next.Text+strings.TrimPrefix(lines[i], indent)+"\n", ""
			}
			if followsBlock && language == "text" {
				page.Blocks[len(page.Blocks)-1].Prints = next.Text
			}
			page.Blocks, next, followsBlock, lines[i] = append(page.Blocks, next), Block{}, true, ""
		case lines[i] != "":
			next, followsBlock = Block{}, false
		}
	}
	page.Prose = strings.Join(lines, "\n")
	return page
}

// Runs gives the blocks that a test runs. Those of CONTRIBUTING.md run the tests.
func (p Page) Runs() []Block {
	return slices.DeleteFunc(slices.Clone(p.Blocks), func(b Block) bool { return b.Language != "sh" || b.NotRun != "" || p.Path == "CONTRIBUTING.md" })
}

var (
	inlineCode = regexp.MustCompile("`([^`]+)`")
	prompted   = regexp.MustCompile(`(?m)^\$ (.*\n)`)
)

// Code gives the inline code, the sh blocks, and the lines of other blocks that follow a prompt.
func (p Page) Code() (all []Code) {
	for _, at := range inlineCode.FindAllStringSubmatchIndex(p.Prose, -1) {
		all = append(all, Code{p.where(at[0]), strings.NewReplacer(`\|`, "|", "\n", " ").Replace(p.Prose[at[2]:at[3]]), true})
	}
	for _, b := range p.Blocks {
		if b.Language != "sh" {
			lines := prompted.FindAllStringSubmatch(b.Text, -1)
			b.Text = ""
			for _, line := range lines {
				b.Text += line[1]
			}
		}
		all = append(all, Code{fmt.Sprintf("%s:%d", p.Path, b.Line), b.Text, false})
	}
	return all
}

func (p Page) where(offset int) string {
	return fmt.Sprintf("%s:%d", p.Path, strings.Count(p.Prose[:offset], "\n")+1)
}
