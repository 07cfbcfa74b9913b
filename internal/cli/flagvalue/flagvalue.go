// Package flagvalue has the types of flags. Each checks itself, so that a bad one is reported with where it came from.
package flagvalue

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/varve-io/varve/internal/names"
)

// Value is a pflag.Value that keeps what it has parsed in a variable.
type Value[T any] struct {
	target   *T
	typeName string
	parse    func(string) (T, error)
	format   func(T) string
}

// New takes the target's value for the default.
func New[T any](target *T, typeName string, parse func(string) (T, error), format func(T) string) Value[T] {
	return Value[T]{target, typeName, parse, format}
}

// Type is the word that help shows after the flag.
func (v Value[T]) Type() string { return v.typeName }

func (v Value[T]) String() string { return v.format(*v.target) }

// Parse leaves the target alone.
func (v Value[T]) Parse(text string) (T, error) { return v.parse(text) }

// Set leaves the target alone if the text is bad.
func (v Value[T]) Set(text string) error {
	parsed, err := v.parse(text)
	if err == nil {
		*v.target = parsed
	}
	return err
}

// Checked adds a check of what has been parsed. Its error follows the text, as in "is too short".
func (v Value[T]) Checked(check func(T) error) Value[T] {
	parse := v.parse
	v.parse = func(text string) (T, error) {
		parsed, err := parse(text)
		if err != nil {
			return parsed, err
		} else if err := check(parsed); err != nil {
			return parsed, fmt.Errorf("%s %w", text, err)
		}
		return parsed, nil
	}
	return v
}

// OrEmpty lets empty text stand for a value.
func (v Value[T]) OrEmpty(empty T) Value[T] {
	parse := v.parse
	v.parse = func(text string) (T, error) {
		if text == "" {
			return empty, nil
		}
		return parse(text)
	}
	return v
}

// Text keeps the text as it is written.
func Text(target *string, typeName string, check func(string) error) Value[string] {
	return New(target, typeName, func(text string) (string, error) { return text, check(text) }, func(text string) string { return text })
}

// File is a path.
func File(target *string) Value[string] { return Text(target, "file", NotEmpty) }

// Directory is a path.
func Directory(target *string) Value[string] { return Text(target, "directory", NotEmpty) }

// Repeated is a flag that is given once for each of its values.
type Repeated struct{ Value[string] }

// Each hands over every value of a flag that may be repeated.
func Each(typeName string, take func(string) error) Repeated { return Repeated{Func(typeName, take)} }

// Func hands a value over, and keeps none.
func Func(typeName string, take func(string) error) Value[string] {
	return New(new(""), typeName, func(text string) (string, error) { return "", take(text) }, func(string) string { return "" })
}

// Properties is given once for each.
func Properties(into map[string]string) Repeated {
	return Each("name=value", func(text string) error {
		name, value, found := strings.Cut(text, "=")
		if into[name] = value; !found || name == "" {
			return fmt.Errorf("%s is not name=value", names.Quote(text))
		}
		return CheckUTF8(text)
	})
}

// ListOf takes items that are separated by commas.
func ListOf[T any](target *[]T, typeName string, parse func(string) (T, error)) Value[[]T] {
	return New(target, typeName, func(text string) (items []T, _ error) {
		for word := range strings.SplitSeq(text, ",") {
			item, err := parse(strings.TrimSpace(word))
			if err != nil {
				return nil, err
			}
			items = append(items, item)
		}
		return items, nil
	}, func(items []T) string {
		words := make([]string, len(items))
		for i, item := range items {
			words[i] = fmt.Sprint(item)
		}
		return strings.Join(words, ",")
	})
}

// List is a ListOf text.
func List(target *[]string, typeName string, check func(string) error) Value[[]string] {
	return ListOf(target, typeName, Text(nil, "", check).parse)
}

// Address is a host and a port.
func Address(target *string, defaultAddr string) Value[string] {
	*target = defaultAddr
	return Text(target, "host:port", CheckAddress)
}

// Addresses takes etcd's own way to write them too.
func Addresses(target *[]string) Value[[]string] {
	return ListOf(target, "addresses", func(text string) (string, error) {
		address := strings.TrimPrefix(text, "http://")
		return address, CheckAddress(address)
	})
}

// CheckAddress wants a host, which may be empty, and a port.
func CheckAddress(text string) error {
	_, port, err := net.SplitHostPort(text)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return fmt.Errorf("%s is not an address; write it as host:port", names.Quote(text))
	}
	return nil
}

// NotEmpty is a check.
func NotEmpty(text string) error {
	if text == "" {
		return errors.New("it cannot be empty")
	}
	return nil
}

// CheckUTF8 is for text that a protocol would otherwise change.
func CheckUTF8(text string) error {
	if !utf8.ValidString(text) {
		return fmt.Errorf("%s is not UTF-8", names.Quote(text))
	}
	return nil
}
