package main

import "github.com/varve-io/varve/bench/internal/markdown"

const kibibyte, mebibyte = 1 << 10, 1 << 20

// figures has a value for each round, by name.
type figures map[string][]float64

func (f figures) add(name string, value float64) { f[name] = append(f[name], value) }

func (f figures) summary(name string) string { return markdown.Summary(f[name]) }

// row is a label, and the summaries of some figures.
func (f figures) row(label string, names ...string) []string {
	cells := []string{label}
	for _, name := range names {
		cells = append(cells, f.summary(name))
	}
	return cells
}

// numbers is a row of a label and single values.
func numbers(label string, values ...float64) []string {
	cells := []string{label}
	for _, value := range values {
		cells = append(cells, markdown.Number(value))
	}
	return cells
}
