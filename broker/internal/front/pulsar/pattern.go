package pulsar

import (
	"regexp"
	"regexp/syntax"
	"strings"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/names"
)

const maxPatternBytes = 4 << 10

// compilePattern matches whole names, less their scheme.
func compilePattern(text string) (*regexp.Regexp, error) {
	if _, rest, hasScheme := strings.Cut(text, "://"); hasScheme {
		text = rest
	}
	if len(text) > maxPatternBytes {
		return nil, refusal.New(refusal.Invalid, "a pattern has at most %d bytes", maxPatternBytes)
	}
	parsed, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return nil, refusal.New(refusal.Invalid, "pattern %s is not in RE2's syntax: %.200v", names.Quote(text), err)
	}
	if expandedSize(parsed) > maxPatternBytes {
		return nil, refusal.New(refusal.Invalid, "pattern %s has over %d parts once its repeats are written out", names.Quote(text), maxPatternBytes)
	}
	// A \Q that is not closed would take the anchor for text.
	pattern, err := regexp.Compile("^(?:" + text + ")$")
	if err != nil {
		pattern, err = regexp.Compile("^(?:" + text + `\E)$`)
	}
	if err != nil {
		return nil, refusal.New(refusal.Invalid, "pattern %s cannot be compiled: %.200v", names.Quote(text), err)
	}
	return pattern, nil
}

// expandedSize is roughly the length of the program that a pattern compiles to.
func expandedSize(re *syntax.Regexp) int {
	// A class such as \pL has over a thousand bounds.
	const boundsPerPart = 32
	size := 1 + len(re.Rune)/boundsPerPart
	if re.Op == syntax.OpLiteral {
		size = len(re.Rune)
	}
	for _, sub := range re.Sub {
		size += expandedSize(sub)
	}
	if re.Op == syntax.OpRepeat {
		size *= max(re.Min, re.Max, 1)
	}
	return size
}
