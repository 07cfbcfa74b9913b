package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/cli/position"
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

func positionValue(target *position.Position, parse func(string) (position.Position, error)) flagvalue.Value[position.Position] {
	return flagvalue.New(target, "position", parse, position.Position.String)
}

func timeValue(target *time.Time, parse func(string) (time.Time, error)) flagvalue.Value[time.Time] {
	return flagvalue.New(target, "time", parse, func(time.Time) string { return "" })
}

func orNone[T any](parse func(string) (T, error)) func(string) (T, error) {
	return func(text string) (none T, err error) {
		if text == "" {
			return none, nil
		}
		return parse(text)
	}
}

func isRole(role string) error { return names.CheckText("role", role) }
