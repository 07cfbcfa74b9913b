package cli

import (
	"context"
	"errors"
	"net/http"

	"github.com/spf13/cobra"
)

// Exit codes. Scripts depend on them.
const (
	exitFailure     = 1
	exitUsage       = 2
	exitNotFound    = 3
	exitDenied      = 4
	exitUnreachable = 5
	exitConflict    = 6
	exitInterrupted = 130
)

const exitCodeHelp = `Exit codes: 1 a failure, 2 a mistake in the command or its settings, 3 not found,
4 not allowed, 5 no answer from the server, 6 already there or in use, 130 interrupted.`

// runError is a failure of a command that was well formed.
type runError struct{ error }

func (e runError) Unwrap() error { return e.error }

// running marks a command's errors as failures, as opposed to misuse.
func running(run func(command *cobra.Command, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		if err := run(command, args); err != nil {
			return runError{err}
		}
		return nil
	}
}

// codedError has an exit code of its own. The outermost counts.
type codedError struct {
	error
	code int
}

func (e codedError) Unwrap() error { return e.error }

func coded(code int, err error) error { return codedError{err, code} }

func hasCode(err error, code int) bool {
	known, ok := errors.AsType[codedError](err)
	return ok && known.code == code
}

var exitCodeOfStatus = map[int]int{
	http.StatusNotFound: exitNotFound, http.StatusForbidden: exitDenied, http.StatusConflict: exitConflict,
	http.StatusBadGateway: exitUnreachable, http.StatusServiceUnavailable: exitUnreachable, http.StatusGatewayTimeout: exitUnreachable,
}

// isServer goes by -o, which every other command has.
func isServer(command *cobra.Command) bool { return command.Flag(outputFlag) == nil }

func exitCodeOf(ctx context.Context, command *cobra.Command, err error) int {
	if _, ran := errors.AsType[runError](err); !ran {
		return exitUsage
	}
	// A signal is how a server is stopped, so its failure after one is no interruption.
	if ctx.Err() != nil && !isServer(command) {
		return exitInterrupted
	}
	if known, ok := errors.AsType[codedError](err); ok {
		return known.code
	}
	if refused, ok := errors.AsType[*refusedError](err); ok && exitCodeOfStatus[refused.status] != 0 {
		return exitCodeOfStatus[refused.status]
	}
	return exitFailure
}
