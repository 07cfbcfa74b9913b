package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/varve-io/varve/internal/names"
)

// choiceKind is one of some words, in any case.
func choiceKind(words ...string) codec[string, string] {
	parse := func(text string) (string, error) {
		if i := slices.IndexFunc(words, func(word string) bool { return strings.EqualFold(word, text) }); i >= 0 {
			return words[i], nil
		}
		return "", fmt.Errorf("%s is not one of %s", names.Quote(text), strings.Join(words, ", "))
	}
	return codec[string, string]{syntax: "one of " + strings.Join(words, ", "), parse: parse, format: same[string], fromPulsar: parse, toPulsar: same[string]}
}

func same[T any](value T) T { return value }

func checkWord(word string) (string, error) { return word, names.CheckIdentifier("this", word) }

// Word is a name that Pulsar answers with as plain text.
type Word string

var nameKind = codec[string, Word]{
	syntax: "a name, or none", parse: checkWord, format: same[string],
	fromPulsar: func(word Word) (string, error) { return cmp.Or(string(word), "none"), nil },
	toPulsar: func(word string) Word {
		if word == "none" {
			return ""
		}
		return Word(word)
	},
}

// List is a sorted set of words, separated by commas. Unlike a slice, it can be compared.
type List string

// Words is never nil.
func (l List) Words() []string {
	return append([]string{}, strings.FieldsFunc(string(l), func(r rune) bool { return r == ',' })...)
}

// listKind takes any names, unless it is given the choices.
func listKind(choices ...string) codec[List, []string] {
	syntax, check := "names separated by commas, or none", checkWord
	if len(choices) > 0 {
		syntax, check = "some of "+strings.Join(choices, ",")+", or none", choiceKind(choices...).parse
	}
	fromWords := func(words []string) (_ List, err error) {
		for i := range words {
			if words[i], err = check(strings.TrimSpace(words[i])); err != nil {
				return "", err
			}
		}
		slices.Sort(words)
		return List(strings.Join(slices.Compact(words), ",")), nil
	}
	return codec[List, []string]{
		syntax: syntax, fromPulsar: fromWords, toPulsar: List.Words,
		parse: func(text string) (List, error) {
			if text == "none" {
				return "", nil
			}
			return fromWords(strings.Split(text, ","))
		},
		format: func(l List) string {
			if l == "" {
				return "none"
			}
			return string(l)
		},
	}
}

var rolePrefixKind = codec[bool, string]{
	syntax: switchKind.syntax, parse: switchKind.parse, format: switchKind.format,
	fromPulsar: func(mode string) (bool, error) {
		mode, err := choiceKind("None", "Prefix").parse(mode)
		return mode == "Prefix", err
	},
	toPulsar: func(on bool) string { return map[bool]string{true: "Prefix", false: "None"}[on] },
}
