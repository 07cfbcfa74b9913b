package cli

import (
	"cmp"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/varve-io/varve/internal/testkit"
)

var (
	servers = []string{"standalone", "metastore", "bookie", "broker"}
	// A command with one of these verbs, or one of these in full, takes --dry-run. No other does.
	destructiveVerbs    = []string{"delete", "remove", "replace", "revoke", "terminate", "skip", "expire", "reset", "redrive", "unlink", "forget", "abort", "unset"}
	destructiveCommands = []string{"policy set", "subscription set", "topic compact", "repair accept-loss", "repair release", "cluster finalize", "bookie decommission"}
	// A letter means one thing everywhere, and a flag has its letter everywhere.
	letters = map[string]string{
		"output": "o", "count": "n", "subscription": "s", "file": "f", "key": "k", "property": "p", "input": "i", "exit-at-end": "e", "duration": "d", "rate": "r",
	}
)

func eachLeaf(t *testing.T, check func(t *testing.T, name string, command *cobra.Command)) {
	leaves := 0
	eachCommand(newRoot(), func(command *cobra.Command) {
		if isGroup := command.HasSubCommands() && !command.Flags().HasFlags(); command.HasParent() && !isGroup {
			name := strings.TrimPrefix(command.CommandPath(), "varve ")
			t.Run(name, func(t *testing.T) { check(t, name, command) })
			leaves++
		}
	})
	if leaves < 80 {
		t.Fatalf("only %d commands were found", leaves)
	}
}

func TestEveryCommandKeepsToTheConventions(t *testing.T) {
	eachLeaf(t, func(t *testing.T, name string, command *cobra.Command) {
		has := func(flag string) bool { return command.Flag(flag) != nil }
		if command.Short == "" || strings.HasSuffix(command.Short, ".") || command.Args == nil {
			t.Errorf("it needs a summary with no full stop, and a check of its arguments; it has %q", command.Short)
		}
		if has(outputFlag) == slices.Contains(servers, name) || has("json") {
			t.Error("every command but a server takes -o, and none takes --json")
		}
		if want := slices.Contains(destructiveVerbs, command.Name()) || slices.Contains(destructiveCommands, name); has(dryRunFlag) != want {
			t.Errorf("that it takes --dry-run should be %t", want)
		}
		if goesToAServer := (has(urlFlag) || has(adminURLFlag)) && command.Parent().Name() != "context"; has(contextFlag) != goesToAServer {
			t.Error("--context goes with --url and --admin-url")
		}
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			if flag.Shorthand != letters[flag.Name] || flag.Usage == "" {
				t.Errorf("--%s has the letter %q and the help %q", flag.Name, flag.Shorthand, flag.Usage)
			}
		})
	})
}

// invocationsIn has a shell run an example in which varve only prints its arguments, and no other program can be found.
func invocationsIn(t *testing.T, example string) (all [][]string) {
	const prelude = `PATH=; exec 3>&1; : > billing.token; varve() { printf '%s\037' "$@" >&3; printf '\036' >&3; }` + "\n"
	// The two sides of a pipe would write at once.
	shell := exec.CommandContext(t.Context(), "sh", "-c", prelude+strings.NewReplacer(" | ", " >/dev/null; ", " &\n", "\n").Replace(example)+"\n:")
	shell.Dir = t.TempDir()
	printed, err := shell.Output()
	testkit.Must(t, err)
	for invocation := range strings.SplitSeq(string(printed), "\036") {
		if invocation != "" {
			all = append(all, strings.Split(strings.TrimSuffix(invocation, "\037"), "\037"))
		}
	}
	return all
}

// parse does all that comes before a command runs, but read its files.
func parse(args []string) (*cobra.Command, error) {
	command, rest, err := wholeRoot().Find(args)
	if err = cmp.Or(err, command.ParseFlags(rest)); err != nil {
		return nil, err
	}
	if flagText(command, otherSide+contextFlag) != "" {
		command.Flag(otherSide + adminURLFlag).Changed = true
	}
	return command, cmp.Or(command.ValidateArgs(command.Flags().Args()), command.ValidateRequiredFlags(), command.ValidateFlagGroups())
}

func TestEveryCommandHasAnExampleThatParses(t *testing.T) {
	eachLeaf(t, func(t *testing.T, _ string, command *cobra.Command) {
		showsItself := false
		for _, args := range invocationsIn(t, command.Example) {
			parsed, err := parse(args)
			if err != nil {
				t.Fatalf("varve %q: %v", args, err)
			}
			showsItself = showsItself || parsed.CommandPath() == command.CommandPath()
		}
		if !showsItself {
			t.Errorf("no line of its example runs it:\n%s", command.Example)
		}
	})
}

func TestAnUndoSurvivesTheShell(t *testing.T) {
	for _, name := range []string{"plain", "a b", "it's", "$(exit 1)`x`", "-dash", "~", `a\';b\`, "=a", "é\u202e*"} {
		command, err := parse([]string{"subscription", "skip", "t", "s", "--all", "--admin-url", "a,b:1", "--token", "hidden", "--token-file", "my token"})
		testkit.Must(t, err)
		undo := resetCommand(command, "persistent://a/b/"+name, name, "3:4")
		parsed, err := parse(invocationsIn(t, undo)[0])
		testkit.Must(t, err)
		got := fmt.Sprintf("%s %q %s %s %q %q", parsed.Name(), parsed.Flags().Args(),
			flagText(parsed, "to"), flagText(parsed, adminURLFlag), flagText(parsed, "token"), flagText(parsed, "token-file"))
		if want := fmt.Sprintf(`reset [%q %q] id:3:4 a:8080,b:1 "" "my token"`, "persistent://a/b/"+name, name); got != want || printable(undo) != undo {
			t.Errorf("%s gives %s; want %s", undo, got, want)
		}
	}
}

func TestAdviceSurvivesTheShell(t *testing.T) {
	for _, topic := range []string{"persistent://a/b/c", "persistent://a/b/c d;$(exit 1)'", "non-persistent://a/b/\u202e"} {
		advice := adviceOn(&refusedError{status: 404, Reason: topic + ` has no subscription "s"`})
		line, _, _ := strings.Cut(strings.TrimPrefix(advice, "`"), "` shows")
		if got := invocationsIn(t, line); len(got) != 1 || !slices.Equal(got[0], []string{"subscription", "list", topic}) {
			t.Errorf("%s runs as %q", advice, got)
		}
	}
}

func TestCompletionOffersOnlyWhatNeedsNoQuotes(t *testing.T) {
	command := &cobra.Command{}
	command.SetContext(t.Context())
	got, _ := completing(func(completion) []string { return []string{"a$(id)1", "a;b", "a b", "--force", "a/b:c=d", "é"} })(command, nil, "")
	if !slices.Equal(got, []string{"a/b:c=d", "é"}) {
		t.Errorf("it offers %q", got)
	}
}

func TestANameMeansOneThing(t *testing.T) {
	types, flagsOfKeys, owners := map[string]string{}, map[string]string{}, map[string]string{}
	agree := func(known map[string]string, name, value string) bool {
		known[name] = cmp.Or(known[name], value)
		return known[name] == value
	}
	eachCommand(newRoot(), func(command *cobra.Command) {
		for key, flag := range keysOf(command) {
			kind := typeOf(flag)
			// A server's flag for a policy is written as that is.
			if kind != "policy" && !agree(types, flag.Name, kind) {
				t.Errorf("--%s of %s is a %s, and elsewhere a %s", flag.Name, nameOf(command), kind, types[flag.Name])
			}
			if !agree(flagsOfKeys, key, flag.Name) {
				t.Errorf("the key %s sets both --%s and --%s", key, flag.Name, flagsOfKeys[key])
			}
			owner := nameOf(command)
			if isServer(command) {
				owner = "the servers"
			}
			if !slices.Contains(sharedFlags, key) && !agree(owners, key, owner) {
				t.Errorf("the key %s reaches both %s and %s", key, owner, owners[key])
			}
		}
	})
}
