package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/varve-io/varve/broker"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/internal/server"
	"github.com/varve-io/varve/internal/units"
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
	command.Flags().Var(levelValue(&level), "log-level", "debug, info, warn or error")
	command.Flags().Var(textValue(&format, "format", checkLogFormat), "log-format", "text or json; with json, a record takes the place of the banner")
	addTransportFlags(command, &process.Security)
	command.Args = cobra.NoArgs
	command.RunE = running(func(command *cobra.Command, _ []string) error {
		process.Version, process.Flags = version(), flagValues(command.Flags())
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
		return err
	})
	return command
}

const textLog, jsonLog = "text", "json"

func checkLogFormat(text string) error {
	if text != textLog && text != jsonLog {
		return fmt.Errorf("%s is neither text nor json", names.Quote(text))
	}
	return nil
}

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

func flagValues(flags *pflag.FlagSet) map[string]string {
	values := map[string]string{}
	flags.VisitAll(func(flag *pflag.Flag) {
		if settable(flags, flag.Name) != nil {
			values[flag.Name] = flag.Value.String()
		}
	})
	return values
}

func addDataDirFlag(command *cobra.Command, process *server.Process) {
	command.Flags().Var(textValue(&process.DataDir, "directory", notEmpty), "data-dir", "where all data is kept")
}

func addHTTPFlags(command *cobra.Command, process *server.Process, defaultAddr, serves string) {
	command.Flags().Var(addressValue(&process.Addresses.HTTP, defaultAddr), "http-addr", "for "+serves)
	command.Flags().BoolVar(&process.Profiling, "pprof", false, "serve Go's profiles under /debug/pprof/")
}

func addEtcdFlag(command *cobra.Command, endpoints *[]string) {
	*endpoints = []string{defaultEtcdAddr}
	command.Flags().Var(addressesValue(endpoints), "etcd", "the members of etcd, separated by commas")
}

// addBrokerFlags takes the settings' defaults.
func addBrokerFlags(command *cobra.Command, process *server.Process, cluster *string, settings *broker.Settings) {
	*cluster = "standalone"
	addAuthFlags(command, &process.Security)
	flags := command.Flags()
	flags.Var(addressValue(&process.Addresses.Pulsar, defaultPulsarAddr), "pulsar-addr", "for Pulsar clients")
	addHTTPFlags(command, process, defaultHTTPAddr, "the admin API, health and metrics")
	flags.Var(addressValue(&process.Addresses.GRPC, defaultGRPCAddr), "grpc-addr", "for the gRPC API and the Go SDK")
	flags.Var(countValue(&settings.MetricsSeries, 0), "metrics-series", "the most series of /metrics that name a topic; the rest is added up by namespace")
	flags.Var(listValue(&process.Security.MetricsRoles, "roles", checkRole), "metrics-roles", "the roles, beside superusers, that see names in /metrics, separated by commas")
	flags.Var(textValue(cluster, "name", isCluster), "cluster", "the cluster's name, fixed at its first start")
	flags.Var(sizeValue(&settings.MemoryBytes, 16*units.MiB), "memory-budget", "memory for messages being written, cached and delivered")
	flags.Var(sizeValue(&settings.LedgerMaxBytes, 1), "ledger-max-bytes", "start a new ledger at this size")
	flags.Var(countValue(&settings.LedgerMaxEntries, 1), "ledger-max-entries", "start a new ledger at this many entries")
	flags.Var(durationValue(&settings.LedgerMaxAge, time.Second), "ledger-max-age", "close a ledger at this age")
	flags.Var(messageSizeValue(&settings.MaxMessageBytes), "max-message-size", "the largest message or batch; clients may split larger ones into chunks")
	flags.Var(durationValue(&settings.SweepEvery, 100*time.Millisecond), "sweep-every", "apply policies to the topics that are not loaded this often")
	addOffloadFlags(command, &settings.Offload)
	addScheduleFlags(command, settings)
	flags.Var(destinationsValue(&settings.Offload.Allowed), "offload-allow", "other places at or below which the policy offload-to may be, separated by commas")
	flags.Var(rateValue(&settings.Offload.Rate), "offload-rate", "while anything is published, move this much a second to and from the store, plus three times what is; 0 for no limit")
	for _, p := range policy.Table {
		if p.Has(policy.Broker) {
			flags.Var(policyValue{p, settings.Policies}, p.Name, p.Help+", where no policy says otherwise")
		}
	}
	flags.Var(durationValue(&settings.KeepAlive, time.Second), "keep-alive", "ping a client after this much silence, and drop it after twice that")
	flags.Var(durationValue(&settings.TopicIdleAfter, 100*time.Millisecond), "topic-idle-after", "close an unused topic's ledgers after this long")
}

func messageSizeValue(target *int64) value[int64] {
	v := sizeValue(target, units.KiB)
	parse := v.parse
	v.parse = func(text string) (int64, error) {
		size, err := parse(text)
		if err == nil && size > broker.MaxMessageBytes {
			err = fmt.Errorf("%s is too large; the most is %v", text, units.Size(broker.MaxMessageBytes))
		}
		return size, err
	}
	return v
}

// policyValue is a policy at the broker's level.
type policyValue struct {
	policy *policy.Policy
	values map[string]string
}

func (policyValue) Type() string     { return "policy" }
func (v policyValue) String() string { return cmp.Or(v.values[v.policy.Name], v.policy.Default) }

func (v policyValue) Set(text string) error {
	value, err := v.policy.Check(text)
	if err == nil {
		v.values[v.policy.Name] = value
	}
	return err
}

func notEmpty(text string) error {
	if text == "" {
		return errors.New("it cannot be empty")
	}
	return nil
}

func checkAddress(text string) error {
	_, port, err := net.SplitHostPort(text)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return fmt.Errorf("%s is not an address; write it as host:port", names.Quote(text))
	}
	return nil
}

func addressValue(target *string, defaultAddr string) value[string] {
	*target = defaultAddr
	return textValue(target, "host:port", checkAddress)
}

func addressesValue(target *[]string) value[[]string] {
	return value[[]string]{target, "addresses", func(text string) (addresses []string, err error) {
		for address := range strings.SplitSeq(text, ",") {
			address = strings.TrimPrefix(strings.TrimSpace(address), "http://")
			if err := checkAddress(address); err != nil {
				return nil, err
			}
			addresses = append(addresses, address)
		}
		return addresses, nil
	}, func(addresses []string) string { return strings.Join(addresses, ",") }}
}
