package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/units"
)

// takes wants one argument for each check, so that a bad one is misuse and never reaches a server.
func takes(checks ...func(string) error) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) != len(checks) {
			_, wanted, _ := strings.Cut(command.Use, " ")
			return fmt.Errorf("%s takes %s, and was given %s; see `%s --help`", command.Name(), wanted, units.Counted(len(args), "argument"), command.CommandPath())
		}
		for i, check := range checks {
			if err := check(args[i]); err != nil {
				return err
			}
		}
		return nil
	}
}

// mayTake is for one argument that may be left out.
func mayTake(check func(string) error) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) == 0 {
			return nil
		}
		return takes(check)(command, args)
	}
}

// argumentOr wants either an argument or a flag.
func argumentOr(flag *bool, problem string) func(*cobra.Command, []string) error {
	return func(_ *cobra.Command, args []string) error {
		if *flag == (len(args) > 0) {
			return errors.New(problem)
		}
		return nil
	}
}

// argumentNames are the words in capitals that follow a command's name in its Use.
func argumentNames(command *cobra.Command) (found []string) {
	for _, word := range strings.Fields(command.Use)[1:] {
		if word = strings.Trim(word, "[]."); word[0] < 'A' || word[0] > 'Z' {
			break
		}
		found = append(found, word)
	}
	return found
}

// namedArguments are for JSON, which has a topic's name in full.
func namedArguments(command *cobra.Command, args []string) map[string]string {
	named := map[string]string{}
	for i, word := range argumentNames(command) {
		switch {
		case i >= len(args):
		case word == "TOPIC":
			named["topic"] = checkedTopic(args[i]).String()
		case word == "TENANT/NAMESPACE":
			named["namespace"] = args[i]
		case !strings.ContainsAny(word, "-:"):
			named[strings.ToLower(word)] = args[i]
		}
	}
	return named
}

// parsedBy makes a check of a parser.
func parsedBy[T any](parse func(string) (T, error)) func(string) error {
	return func(text string) error {
		_, err := parse(text)
		return err
	}
}

var isTopic = parsedBy(names.ParseTopic)

func checkedTopic(text string) names.Topic {
	topic, _ := names.ParseTopic(text)
	return topic
}

func isSubscription(name string) error {
	if name == "." || name == ".." {
		return fmt.Errorf("subscription name %q cannot be a part of a path", name)
	}
	return names.CheckText("subscription", name)
}

const defaultNamespace = names.DefaultTenant + "/" + names.DefaultNamespace

func isTenant(name string) error  { return names.CheckIdentifier("tenant", name) }
func isCluster(name string) error { return names.CheckIdentifier("cluster", name) }

func isNamespace(path string) error {
	tenant, namespace, found := strings.Cut(path, "/")
	if !found {
		return fmt.Errorf("namespace %s is not of the form TENANT/NAMESPACE", names.Quote(path))
	}
	return cmp.Or(isTenant(tenant), names.CheckIdentifier("namespace", namespace))
}

func parseID(text string) (entry.ID, error) {
	ledgerText, entryText, _ := strings.Cut(text, ":")
	ledger, ledgerErr := strconv.ParseUint(ledgerText, 10, 63)
	number, entryErr := strconv.ParseUint(entryText, 10, 63)
	if ledgerErr != nil || entryErr != nil {
		return entry.ID{}, fmt.Errorf("%s is not an id of the form LEDGER:ENTRY", names.Quote(text))
	}
	return entry.ID{Ledger: entry.LedgerID(ledger), Entry: int64(number)}, nil
}

// origin is where to start reading.
type origin struct {
	text string
	time time.Time // Zero for earliest and latest.
	// ago is nil unless the time was counted back from now.
	ago *time.Duration
}

// parseTime takes one with no zone for local. The client keeps nanoseconds in 64 bits, which end in 2262.
func parseTime(text string) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, "2006-01-02 15:04:05Z07:00", "2006-01-02T15:04:05", time.DateTime, "2006-01-02T15:04", "2006-01-02 15:04", time.DateOnly} {
		if at, err := time.ParseInLocation(layout, text, time.Local); err == nil && at.Year() <= 2200 {
			return sinceEpoch(at), nil
		}
	}
	return time.Time{}, fmt.Errorf("%s is not a time like 2026-01-31T09:00:00Z", names.Quote(text))
}

func parseOrigin(text string) (origin, error) {
	if text == "earliest" || text == "latest" {
		return origin{text: text}, nil
	}
	if at, err := parseTime(text); err == nil {
		return origin{text: text, time: at}, nil
	}
	if ago, err := units.ParseDuration(text); err == nil && text != "0" {
		return origin{text, sinceEpoch(time.Now().Add(-ago)), &ago}, nil
	}
	return origin{}, fmt.Errorf("%s is not earliest, latest, a time like 2026-01-31T09:00:00Z, or a duration like 15m", names.Quote(text))
}

// place is an origin, or an id.
type place struct {
	origin
	id *entry.ID
}

func parsePlace(text string) (place, error) {
	if id, err := parseID(text); err == nil {
		return place{origin{text: text}, &id}, nil
	}
	at, err := parseOrigin(text)
	if err != nil {
		err = fmt.Errorf("%s is not earliest, latest, an id like 12:0, a time like 2026-01-31T09:00:00Z, or a duration like 15m", names.Quote(text))
	}
	return place{origin: at}, err
}

func placeValue(target *place) value[place] {
	return value[place]{target, "where", parsePlace, func(p place) string { return p.text }}
}
