package main

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
)

// knownFailures gives the reason for each test that is expected to fail.
type knownFailures map[string]string

func readKnownFailures(path string) (knownFailures, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	known, err := parseKnownFailures(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return known, nil
}

func parseKnownFailures(text string) (knownFailures, error) {
	known := knownFailures{}
	for i, line := range strings.Split(text, "\n") {
		switch words := strings.Fields(line); {
		case len(words) == 0 || strings.HasPrefix(words[0], "#"):
		case len(words) == 1:
			return nil, fmt.Errorf("line %d: %s has no reason", i+1, words[0])
		case known[words[0]] != "":
			return nil, fmt.Errorf("line %d: %s is listed twice", i+1, words[0])
		default:
			known[words[0]] = strings.Join(words[1:], " ")
		}
	}
	return known, nil
}

// compare describes each way in which results contradict the list. It leaves alone
// an entry whose test exists and was not run.
func compare(known knownFailures, all []test, results map[string]result) (differences []string) {
	for _, name := range slices.Sorted(maps.Keys(results)) {
		switch r, listed := results[name], known[name] != ""; {
		case r.ServerDied:
			differences = append(differences, "the server died in "+name)
		case listed && r.SelfContained:
			differences = append(differences, "stale entry: "+name+" needs no broker")
		case listed && r.Outcome != failed:
			differences = append(differences, "stale entry: "+name+" "+string(r.Outcome))
		case !listed && r.Outcome == failed && !r.SelfContained:
			differences = append(differences, "new failure: "+name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(known)) {
		if !slices.ContainsFunc(all, func(t test) bool { return t.Name == name }) {
			differences = append(differences, "stale entry: "+name+" does not exist")
		}
	}
	return differences
}
