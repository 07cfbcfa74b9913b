package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// translation turns Pulsar's settings into Varve's flags, and accounts for every one of them.
type translation struct {
	given map[string]string
	// read has the settings that a rule has taken, and pending those that are in no line of the report yet.
	read    map[string]bool
	pending []string
	// keyDir is for the keys that are given in place, since Varve reads them from files.
	keyDir string

	flags, report []string
	// httpAddr is where readiness is asked.
	httpAddr string
	// tlsPorts leads from each address that Pulsar has for TLS to the one at which Varve takes it.
	tlsPorts map[string]string
	err      error
}

func translate(given map[string]string, keyDir string) (*translation, error) {
	t := &translation{given: given, read: map[string]bool{}, keyDir: keyDir, tlsPorts: map[string]string{}}
	t.listeners()
	t.authentication()
	t.policies()
	for _, name := range slices.Sorted(maps.Keys(given)) {
		// Its value is left out, since it may be a secret.
		if !t.read[name] && given[name] != "" {
			t.report = append(t.report, "IGNORED "+name+": it has no effect on Varve")
		}
	}
	return t, t.err
}

// set gives a flag the value that was made of the settings just read. With none given, it leaves Varve's default.
func (t *translation) set(flag, value string) {
	if len(t.pending) > 0 {
		t.always(flag, value)
	}
}

func (t *translation) always(flag, value string) {
	t.flags = append(t.flags, "--"+flag+"="+value)
	t.note("applied %s as --" + flag + "=" + value)
}

// note accounts for the settings just read, whose names take the place of the first %s.
func (t *translation) note(line string) {
	if len(t.pending) > 0 {
		t.report, t.pending = append(t.report, strings.Replace(line, "%s", strings.Join(t.pending, ", "), 1)), nil
	}
}

func (t *translation) refuse(name, why string) {
	t.err = errors.Join(t.err, fmt.Errorf("%s: %s", name, why))
}

// text takes an empty value for none, as Pulsar does.
func (t *translation) text(name, otherwise string) string {
	if t.given[name] == "" {
		return otherwise
	}
	t.read[name], t.pending = true, append(t.pending, name)
	return t.given[name]
}

func (t *translation) number(name string, otherwise int64) int64 {
	text := t.text(name, strconv.FormatInt(otherwise, 10))
	number, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		t.refuse(name, fmt.Sprintf("%q is not a whole number", text))
	}
	return number
}

func (t *translation) choice(name, otherwise string, others ...string) string {
	text, all := t.text(name, otherwise), slices.Concat(others, []string{otherwise})
	i := slices.IndexFunc(all, func(known string) bool { return strings.EqualFold(known, text) })
	if i < 0 {
		t.refuse(name, fmt.Sprintf("%q is none of %s", text, strings.Join(all, ", ")))
		return otherwise
	}
	return all[i]
}

func (t *translation) isOn(name string, otherwise bool) bool {
	return t.choice(name, strconv.FormatBool(otherwise), strconv.FormatBool(!otherwise)) == "true"
}

func (t *translation) required(name, why string) string {
	value := t.text(name, "")
	if value == "" {
		t.refuse(name, why)
	}
	return value
}
