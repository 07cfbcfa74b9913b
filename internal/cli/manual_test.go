package cli

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/test/manual"
)

// A placeholder is a word in capitals, a variable or dots, or has one of those.
var placeholder = regexp.MustCompile(`\b[A-Z][A-Z-]*[A-Z]\b|^[A-Z]$|\$|\.\.\.|…|\|`)

// checkMention takes the words after "varve". Unless they are whole, they may stop anywhere.
func checkMention(command *cobra.Command, words []string, isWhole bool) error {
	if len(words) > 0 && command.HasSubCommands() && !strings.HasPrefix(words[0], "-") {
		var failures []error
		for name := range strings.SplitSeq(words[0], "|") {
			if child, _, err := command.Find([]string{name}); err == nil && child != command {
				failures = append(failures, checkMention(child, words[1:], isWhole))
			} else if !placeholder.MatchString(name) && len(argumentNames(command)) == 0 {
				failures = append(failures, fmt.Errorf("%s has no command %s", command.CommandPath(), name))
			}
		}
		if len(failures) > 0 || placeholder.MatchString(words[0]) {
			return errors.Join(failures...)
		}
	}
	if isWhole && !slices.ContainsFunc(words, placeholder.MatchString) && !slices.Contains(words, "--help") {
		_, err := parse(append(strings.Fields(command.CommandPath())[1:], words...))
		return err
	}
	return checkFlags(command, words)
}

func checkFlags(command *cobra.Command, words []string) error {
	for i, word := range words {
		name, value, _ := strings.Cut(strings.Trim(word, "[]"), "=")
		if len(name) < 2 || name[0] != '-' || name == "--help" {
			continue
		}
		flag := command.Flag(strings.TrimPrefix(name, "--"))
		if len(name) == 2 {
			flag = command.Flags().ShorthandLookup(name[1:])
		}
		if flag == nil {
			return fmt.Errorf("%s has no flag %s", command.CommandPath(), name)
		} else if value == "" && flag.NoOptDefVal == "" && i+1 < len(words) {
			value = strings.TrimSuffix(words[i+1], "]")
		}
		if value != "" && !placeholder.MatchString(value) {
			if err := flag.Value.Set(value); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return nil
}

func TestAWrongMentionIsCaught(t *testing.T) {
	for line, want := range map[string]string{
		"topic list|lsit": "no command lsit", "topic delete TOPIC [--forse]": "no flag --forse", "consume TOPIC -z": "no flag -z",
		"subscription reset TOPIC NAME --to 14:30": "is unclear", "topic delete": "takes TOPIC",
	} {
		testkit.WantError(t, checkMention(wholeRoot(), strings.Fields(line), true), want)
	}
}

// othersFlags are those of Helm and etcd that the manual names.
var othersFlags = []string{"atomic", "rollback-on-failure", "no-hooks", "set", "auto-compaction-retention", "client-cert-auth"}

func TestTheManualsCommandsParse(t *testing.T) {
	root, flags, mentions := wholeRoot(), append(slices.Clone(othersFlags), "help"), 0
	eachCommand(root, func(command *cobra.Command) {
		command.LocalFlags().VisitAll(func(flag *pflag.Flag) { flags = append(flags, flag.Name) })
	})
	bareFlag := regexp.MustCompile(`^--([a-z][a-z*-]*)`)
	for _, page := range manual.Pages(t) {
		for _, code := range page.Code() {
			for _, words := range manual.Invocations(code.Text, "varve") {
				if err := checkMention(root, words, !code.IsInline); err != nil {
					t.Errorf("%s: varve %s: %v", code.Where, strings.Join(words, " "), err)
				}
				mentions++
			}
			if named := bareFlag.FindStringSubmatch(code.Text); named != nil && !slices.ContainsFunc(flags, func(name string) bool {
				matched, _ := path.Match(named[1], name) // It has only letters, dashes and stars.
				return matched
			}) {
				t.Errorf("%s: no command has %s; if it is another program's, add it to othersFlags", code.Where, named[0])
			}
		}
	}
	if mentions < 100 {
		t.Errorf("only %d commands were found", mentions)
	}
}
