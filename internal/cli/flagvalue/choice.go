package flagvalue

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/varve-io/varve/internal/names"
)

// OneOf is a flag that takes one of some words.
type OneOf[T comparable] struct {
	Value[T]
	words []string
}

// Choices are for completion.
func (c OneOf[T]) Choices() []string { return slices.Clone(c.words) }

// Choice takes Key_Shared for key-shared too.
func Choice[T comparable](target *T, typeName string, choices map[string]T) OneOf[T] {
	words := slices.Sorted(maps.Keys(choices))
	return OneOf[T]{New(target, typeName, func(text string) (T, error) {
		chosen, known := choices[strings.ToLower(strings.ReplaceAll(text, "_", "-"))]
		if !known {
			return chosen, fmt.Errorf("%s is not one of %s", names.Quote(text), strings.Join(words, ", "))
		}
		return chosen, nil
	}, func(chosen T) string { return NameOf(choices, chosen) }), words}
}

// Word is a Choice of words that stand for themselves.
func Word(target *string, typeName string, words ...string) OneOf[string] {
	choices := map[string]string{}
	for _, word := range words {
		choices[word] = word
	}
	return Choice(target, typeName, choices)
}

// NameOf is empty for what is not among the choices.
func NameOf[T comparable](choices map[string]T, chosen T) string {
	for name, choice := range choices {
		if choice == chosen {
			return name
		}
	}
	return ""
}
