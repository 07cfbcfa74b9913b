package main

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
)

const settingPrefix = "PULSAR_PREFIX_"

// settingName tells a Pulsar setting from other variables. Pulsar goes by the keys of its
// own file, which lists every setting; ours is empty.
var settingName = regexp.MustCompile(`^[a-z][a-z0-9]*[A-Z][A-Za-z0-9]*$`)

// readConf reads lines of key=value. The last of a key counts.
func readConf(path string) (map[string]string, error) {
	text, err := os.ReadFile(path)
	values := map[string]string{}
	for line := range strings.Lines(string(text)) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' && line[0] != '!' {
			key, value, _ := strings.Cut(line, "=")
			values[strings.TrimSpace(key)] = strings.TrimSpace(value)
		}
	}
	return values, err
}

// settingsAmong prefers a variable with the prefix to one without.
func settingsAmong(environment []string, prefix string) map[string]string {
	bare, prefixed := map[string]string{}, map[string]string{}
	for _, pair := range environment {
		name, value, _ := strings.Cut(pair, "=")
		if key, found := strings.CutPrefix(name, prefix); found {
			prefixed[key] = strings.TrimSpace(value)
		} else if settingName.MatchString(name) {
			bare[name] = strings.TrimSpace(value)
		}
	}
	maps.Copy(bare, prefixed)
	return bare
}

// applyEnvironment is apply-config-from-env.py.
func applyEnvironment(args, environment []string) error {
	flags := flag.NewFlagSet("apply-config-from-env.py", flag.ContinueOnError)
	prefix := flags.String("prefix", settingPrefix, "what the names of settings start with")
	if err := flags.Parse(args); err != nil {
		return err
	} else if flags.NArg() == 0 {
		return errors.New("name the files to write the settings to")
	}
	for _, path := range flags.Args() {
		if err := addToConf(path, settingsAmong(environment, *prefix)); err != nil {
			return err
		}
	}
	return nil
}

// addToConf creates a file that is missing, since the image has only one of Pulsar's.
func addToConf(path string, settings map[string]string) error {
	present, err := readConf(path)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	var lines strings.Builder
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		value := settings[key]
		if strings.ContainsAny(key+value, "\r\n") {
			return fmt.Errorf("the setting %q has a line break", key)
		}
		if was, found := present[key]; !found || was != value {
			lines.WriteString("\n" + key + "=" + value)
		}
	}
	if lines.Len() == 0 {
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(lines.String() + "\n")
	return errors.Join(err, file.Close())
}
