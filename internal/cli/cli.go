// Package cli is the varve command line.
package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/cli/terminal"
)

// Main runs a command and returns the process's exit code.
func Main(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)

	root := newRoot()
	root.SetArgs(args)
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	code := exitCodeOf(ctx, command, err)
	fmt.Fprintln(os.Stderr, "varve:", terminal.Text(oneLine(describeFailure(command, code, err))))
	return code
}

func oneLine(text string) string {
	lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
	for i := range lines {
		lines[i] = strings.TrimSpace(lines[i])
	}
	return strings.ReplaceAll(strings.Join(lines, "; "), "?; ", "? ")
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "varve",
		Short: "A durable streaming server that Apache Pulsar's clients work with",
		Long: `Varve is a durable streaming server that Apache Pulsar's clients work with.

Every flag is also a key of a YAML file (--config) and a VARVE_* variable:
--data-dir is data-dir and VARVE_DATA_DIR. A flag beats a variable, which beats the file.
An administrative command's own flags go by its name too, as in VARVE_TOPIC_DELETE_FORCE.
-o json prints for scripts, and --dry-run shows what a destructive command would take.

` + exitCodeHelp,
		Example: `  varve standalone &
  echo hello | varve produce greetings
  varve consume greetings --from earliest -n 1`,
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) error {
			// Help and completion have no settings, and must work whatever the file holds.
			if command.DisableFlagParsing || command.Name() == "help" || command.Parent().Name() == "completion" {
				return nil
			}
			return applySettings(command, os.Environ())
		},
	}
	root.PersistentFlags().String(configFlag, "", "a YAML `file` of settings, keyed by flag name")
	root.SetFlagErrorFunc(explainFlagError)
	root.SetUsageFunc(printUsage)
	addSection(root, "Messages", newProduce(), newConsume(), newPerf())
	addSection(root, "Topics and tenants", newTenant(), newNamespace(), newTopic(), newSubscription(), newSchema(), newPolicy(), newTransaction())
	addSection(root, "Servers", newStandalone(), newMetastore(), newBookie(), newBroker())
	addSection(root, "Operations", newCluster(), newRepair(), newGeo(), newReady(), newOffload(), newBackup(), newRestore(), newDebug())
	addSection(root, "Access", newContext(), newToken(), newCert())
	root.AddCommand(newVersion())
	eachCommand(root, addAliases)
	eachCommand(root, addCompletion)
	return root
}

func eachCommand(command *cobra.Command, visit func(*cobra.Command)) {
	visit(command)
	for _, child := range command.Commands() {
		eachCommand(child, visit)
	}
}

// newGroup is a command that only holds others.
func newGroup(name, short string, commands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{
		Use: name, Short: short, SuggestionsMinimumDistance: 2,
		Args: func(command *cobra.Command, args []string) error {
			if len(args) == 0 || args[0] == "--help" || args[0] == "-h" {
				return nil
			} else if strings.HasPrefix(args[0], "-") {
				return fmt.Errorf("flags come after a command of %q; `%[1]s --help` lists those", command.CommandPath())
			}
			hint := fmt.Sprintf("`%s --help` lists them", command.CommandPath())
			if near := command.SuggestionsFor(args[0]); len(near) > 0 {
				hint = "did you mean " + strings.Join(near, " or ") + "?"
			}
			return fmt.Errorf("unknown command %q for %q; %s", args[0], command.CommandPath(), hint)
		},
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
		// The flags of a misspelt command would otherwise get the blame.
		DisableFlagParsing: true,
	}
	group.AddCommand(commands...)
	return group
}

// aliases hold wherever a command has that name.
var aliases = map[string][]string{
	"tenant": {"tenants"}, "namespace": {"namespaces", "ns"}, "topic": {"topics"}, "subscription": {"subscriptions", "sub"}, "schema": {"schemas"},
	"policy": {"policies"}, "transaction": {"transactions", "txn"}, "context": {"contexts", "ctx"},
	"list": {"ls"}, "delete": {"rm"}, "stats": {"show"}, "reset": {"rewind"},
}

func addAliases(command *cobra.Command) {
	command.Aliases = append(command.Aliases, aliases[command.Name()]...)
}
