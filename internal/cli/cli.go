// Package cli is the varve command line.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/names"
)

// Exit codes.
const (
	exitFailure = 1
	exitUsage   = 2
)

// runError is a failure of a command that was well formed.
type runError struct{ error }

// Main runs a command and returns the process's exit code.
func Main(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)

	root := newRoot()
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, "varve:", oneLine(err.Error()))
	if _, ran := errors.AsType[runError](err); ran {
		return exitFailure
	}
	return exitUsage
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
--data-dir is data-dir and VARVE_DATA_DIR. A flag beats a variable, which beats the file.`,
		Version:           version(),
		SilenceUsage:      true,
		SilenceErrors:     true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) error { return applySettings(command, os.Environ()) },
	}
	root.PersistentFlags().String(configFlag, "", "a YAML `file` of settings, keyed by flag name")
	root.SetFlagErrorFunc(explainFlagError)
	root.AddCommand(newStandalone(), newMetastore(), newBookie(), newBroker(), newProduce(), newConsume(), newPerf())
	root.AddCommand(newTenant(), newNamespace(), newTopic(), newSubscription(), newSchema(), newPolicy(), newCluster(), newRepair(), newGeo(), newReady())
	root.AddCommand(newToken(), newCert(), newOffload(), newBackup(), newRestore(), newTransaction())
	return root
}

// running marks a command's errors as failures, as opposed to misuse.
func running(run func(command *cobra.Command, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		if err := run(command, args); err != nil {
			return runError{err}
		}
		return nil
	}
}

func oneTopic(command *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("%s takes one topic, and was given %d; see --help", command.Name(), len(args))
	}
	_, err := names.ParseTopic(args[0])
	return err
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return "dev"
}
