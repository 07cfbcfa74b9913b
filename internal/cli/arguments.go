package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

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
			return fmt.Errorf("%s takes %s, and was given %s; see --help", command.Name(), wanted, units.Counted(len(args), "argument"))
		}
		for i, check := range checks {
			if err := check(args[i]); err != nil {
				return err
			}
		}
		return nil
	}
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

func idJSON(id entry.ID) string {
	return fmt.Sprintf(`{"ledgerId":%d,"entryId":%d}`, id.Ledger, id.Entry)
}
