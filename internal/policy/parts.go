package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/varve-io/varve/internal/names"
)

// part is one field of a value that is written like 1000,bytes=10MiB. The first needs no name.
type part[T any] struct {
	name   string
	parse  func(*T, string) error
	format func(*T) string
}

func partOf[T, V, J any](name string, c codec[V, J], field func(*T) *V) part[T] {
	return part[T]{
		name: name, format: func(whole *T) string { return c.format(*field(whole)) },
		parse: func(whole *T, text string) (err error) {
			*field(whole), err = c.parse(text)
			return err
		},
	}
}

// inParts gives a codec its text. A part that is left out is as in initial.
func (c codec[T, J]) inParts(initial T, parts ...part[T]) codec[T, J] {
	c.parse = func(text string) (T, error) {
		whole, seen := initial, map[string]bool{}
		for item := range strings.SplitSeq(text, ",") {
			name, value, named := strings.Cut(strings.TrimSpace(item), "=")
			if !named {
				name, value = parts[0].name, name
			}
			i := slices.IndexFunc(parts, func(p part[T]) bool { return p.name == name })
			if i < 0 || seen[name] {
				return whole, fmt.Errorf("%s is not a part of it, or is there twice", names.Quote(name))
			}
			if err := parts[i].parse(&whole, value); err != nil {
				return whole, fmt.Errorf("%s: %w", name, err)
			}
			seen[name] = true
		}
		return whole, nil
	}
	c.format = func(whole T) string {
		var items []string
		for _, p := range parts[1:] {
			if value := p.format(&whole); value != p.format(&initial) {
				items = append(items, p.name+"="+value)
			}
		}
		if first := parts[0].format(&whole); first != "none" || len(items) == 0 {
			items = append([]string{first}, items...)
		}
		return strings.Join(items, ",")
	}
	return c
}
