package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/broker"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/server"
	"github.com/varve-io/varve/internal/units"
)

const (
	defaultPulsarAddr = "127.0.0.1:6650"
	defaultHTTPAddr   = "127.0.0.1:8080"
	defaultGRPCAddr   = "127.0.0.1:6660"
)

func newStandalone() *cobra.Command {
	config := server.StandaloneConfig{DataDir: "./data", Cluster: "standalone", Broker: broker.DefaultSettings(), Version: version()}
	var level slog.Level
	command := &cobra.Command{
		Use:   "standalone",
		Short: "Run a whole server in one process",
		Long: `Run etcd, a bookie and a broker in one process, with one copy of the data.
A message is confirmed only after it is fsynced. SIGTERM or Ctrl-C stops it cleanly.`,
		Example: "  varve standalone --data-dir /var/lib/varve --pulsar-addr 0.0.0.0:6650",
		Args:    cobra.NoArgs,
		RunE: running(func(command *cobra.Command, _ []string) error {
			config.Logger = slog.New(slog.NewTextHandler(command.ErrOrStderr(), &slog.HandlerOptions{Level: level}))
			config.OnReady = func(addresses server.Addresses) {
				_, _ = fmt.Fprint(command.OutOrStdout(), banner(addresses, config.DataDir, os.Args[0]))
			}
			err := server.RunStandalone(command.Context(), config)
			if stopped := command.Context(); errors.Is(err, context.Canceled) || stopped.Err() != nil && errors.Is(err, context.Cause(stopped)) {
				return nil // It was stopped while starting.
			}
			return err
		}),
	}
	flags, settings := command.Flags(), &config.Broker
	flags.Var(textValue(&config.DataDir, "directory", notEmpty), "data-dir", "where all data is kept")
	flags.StringVar(&config.Addresses.Pulsar, "pulsar-addr", defaultPulsarAddr, "`host:port` for Pulsar clients")
	flags.StringVar(&config.Addresses.HTTP, "http-addr", defaultHTTPAddr, "`host:port` for the admin API, health and metrics")
	flags.StringVar(&config.Addresses.GRPC, "grpc-addr", defaultGRPCAddr, "`host:port` for gRPC health checks")
	flags.Var(textValue(&config.Cluster, "name", func(name string) error { return names.CheckIdentifier("cluster", name) }),
		"cluster", "the cluster's name, fixed at its first start")
	flags.Var(sizeValue(&settings.MemoryBytes, 16*units.MiB), "memory-budget", "memory for messages being written, cached and delivered")
	flags.Var(sizeValue(&settings.LedgerMaxBytes, 1), "ledger-max-bytes", "start a new ledger at this size")
	flags.Var(countValue(&settings.LedgerMaxEntries, 1), "ledger-max-entries", "start a new ledger at this many entries")
	flags.Var(durationValue(&settings.KeepAlive, time.Second), "keep-alive", "ping a client after this much silence, and drop it after twice that")
	flags.Var(durationValue(&settings.TopicIdleAfter, 100*time.Millisecond), "topic-idle-after", "close an unused topic's ledgers after this long")
	flags.Var(levelValue(&level), "log-level", "debug, info, warn or error")
	flags.BoolVar(&config.Profiling, "pprof", false, "serve Go's profiles under /debug/pprof/")
	return command
}

func notEmpty(text string) error {
	if text == "" {
		return errors.New("it cannot be empty")
	}
	return nil
}

func banner(addresses server.Addresses, dataDir, program string) string {
	if absolute, err := filepath.Abs(dataDir); err == nil {
		dataDir = absolute
	}
	url := ""
	if dial := dialable(addresses.Pulsar); dial != defaultPulsarAddr {
		url = " --url pulsar://" + dial
	}
	return fmt.Sprintf(`Varve is ready.

  Pulsar  pulsar://%s
  HTTP    http://%s
  gRPC    %s
  Data    %s (every message is kept)

Try it:

  echo hello | %[5]s produce greetings%[6]s && %[5]s consume greetings --from earliest -n 1%[6]s

`, addresses.Pulsar, addresses.HTTP, addresses.GRPC, dataDir, program, url)
}

// dialable turns "every interface" into one that a client can be given.
func dialable(address string) string {
	if host, port, err := net.SplitHostPort(address); err == nil && net.ParseIP(host).IsUnspecified() {
		return net.JoinHostPort("127.0.0.1", port)
	}
	return address
}
