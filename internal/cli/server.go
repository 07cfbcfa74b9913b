package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/clash"
	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/server"
)

const (
	defaultPulsarAddr = "127.0.0.1:6650"
	defaultHTTPAddr   = "127.0.0.1:8080"
	defaultGRPCAddr   = "127.0.0.1:6660"
	defaultEtcdAddr   = "127.0.0.1:2379"
)

// serve makes a command run a role, and print its banner once that is ready.
func serve(command *cobra.Command, process *server.Process, run func(context.Context) error, banner func(server.Addresses) string) *cobra.Command {
	var level slog.Level
	format := textLog
	command.Flags().Var(flagvalue.Choice(&level, "level", logLevels), "log-level", "debug, info, warn or error")
	command.Flags().Var(flagvalue.Word(&format, "format", textLog, jsonLog), "log-format", "text or json; with json, a record takes the place of the banner")
	addTransportFlags(command, &process.Security)
	command.Args = cobra.NoArgs
	command.RunE = running(func(command *cobra.Command, _ []string) error {
		process.Version, process.Flags = version(), flagValues(command)
		process.Logger = server.NewLogger(command.ErrOrStderr(), level, format == jsonLog)
		server.AdoptLibraryLogs(process.Logger)
		process.OnReady = func(addresses server.Addresses) {
			if format == jsonLog {
				logReady(process, command.Name(), addresses)
			} else {
				_, _ = fmt.Fprint(command.OutOrStdout(), banner(addresses))
			}
		}
		ctx := command.Context()
		err := run(ctx)
		if ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx))) {
			return nil // It was stopped while starting.
		}
		if err != nil && format == jsonLog {
			process.Logger.Error("the server has failed", "error", err)
		}
		if clash.Is(err) {
			return coded(exitUsage, err)
		}
		return err
	})
	return command
}

const textLog, jsonLog = "text", "json"

var logLevels = map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError}

func logReady(process *server.Process, role string, at server.Addresses) {
	details := []any{"role", role, "version", process.Version}
	for _, address := range [][2]string{{"pulsar", at.Pulsar}, {"http", at.HTTP}, {"grpc", at.GRPC}, {"listen", at.Listen}} {
		if address[1] != "" {
			details = append(details, address[0], address[1])
		}
	}
	if at.Pulsar != "" {
		details = append(details, "console", consoleURL(at, process.Security))
	}
	process.Logger.Info("the server is ready", details...)
}

func consoleURL(at server.Addresses, security server.Security) string {
	return adminProtocol.scheme(security.HasTLS()) + "://" + dialable(at.HTTP) + "/console/"
}

func flagValues(command *cobra.Command) map[string]string {
	values := map[string]string{}
	for key, flag := range keysOf(command) {
		values[key] = flag.Value.String()
	}
	return values
}
