package cli

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/broker"
	"github.com/varve-io/varve/internal/clash"
	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/internal/server"
	"github.com/varve-io/varve/internal/units"
	"github.com/varve-io/varve/metastore"
	"github.com/varve-io/varve/offload"
)

func addDataDirFlag(command *cobra.Command, process *server.Process) {
	command.Flags().Var(flagvalue.Directory(&process.DataDir), "data-dir", "where all data is kept")
}

func addHTTPFlags(command *cobra.Command, process *server.Process, defaultAddr, serves string) {
	command.Flags().Var(flagvalue.Address(&process.Addresses.HTTP, defaultAddr), "http-addr", "where it serves "+serves)
	command.Flags().BoolVar(&process.Profiling, "pprof", false, "serve Go's profiles under /debug/pprof/")
}

func addEtcdFlag(command *cobra.Command, endpoints *[]string) {
	*endpoints = []string{defaultEtcdAddr}
	command.Flags().Var(flagvalue.Addresses(endpoints), "etcd", "the members of etcd, separated by commas")
}

// addBrokerFlags takes the settings' defaults.
func addBrokerFlags(command *cobra.Command, process *server.Process, cluster *string, settings *broker.Settings) {
	*cluster = "standalone"
	addAuthFlags(command, &process.Security)
	flags := command.Flags()
	flags.Var(flagvalue.Address(&process.Addresses.Pulsar, defaultPulsarAddr), "pulsar-addr", "where it listens for Pulsar clients")
	addHTTPFlags(command, process, defaultHTTPAddr, "the console, the admin API, health and metrics")
	flags.Var(flagvalue.Address(&process.Addresses.GRPC, defaultGRPCAddr), "grpc-addr", "where it serves the gRPC API, which the Go SDK uses")
	flags.Var(flagvalue.Count(&settings.MetricsSeries, 0), "metrics-series", "the most series of /metrics that name a topic; the rest is added up by namespace")
	flags.Var(flagvalue.List(&process.Security.MetricsRoles, "roles", isRole), "metrics-roles", "the roles, beside superusers, that see names in /metrics, separated by commas")
	flags.Var(flagvalue.Text(cluster, "name", isCluster), "cluster", "the cluster's name, fixed at its first start")
	flags.Var(flagvalue.Size(&settings.MemoryBytes, 16*units.MiB), "memory-budget", "memory for messages being written, cached and delivered")
	flags.Var(flagvalue.Size(&settings.LedgerMaxBytes, 1), "ledger-max-bytes", "start a new ledger at this size")
	flags.Var(flagvalue.Count(&settings.LedgerMaxEntries, 1), "ledger-max-entries", "start a new ledger at this many entries")
	flags.Var(flagvalue.Duration(&settings.LedgerMaxAge, time.Second), "ledger-max-age", "close a ledger at this age")
	flags.Var(flagvalue.SizeUpTo(&settings.MaxMessageBytes, units.KiB, broker.MaxMessageBytes), "max-message-size", "the largest message or batch; clients may split larger ones into chunks")
	flags.Var(flagvalue.Duration(&settings.SweepEvery, 100*time.Millisecond), "sweep-every", "apply policies to the topics that are not loaded this often")
	addOffloadFlags(command, &settings.Offload)
	addScheduleFlags(command, settings)
	flags.Var(destinationsValue(&settings.Offload.Allowed), "offload-allow", "other places at or below which the policy offload-to may be, separated by commas")
	flags.Var(flagvalue.SizeOrZero(&settings.Offload.Rate, leastRate), "offload-rate", "while anything is published, move this much a second to and from the store, plus three times what is; 0 for no limit")
	flags.Lookup("offload-rate").DefValue = "32MiB for each core"
	for _, p := range policy.Table {
		if p.Has(policy.Broker) {
			flags.Var(policyValue{p, settings.Policies}, p.Name, p.Help+", where no policy says otherwise")
		}
	}
	flags.Var(flagvalue.Duration(&settings.KeepAlive, time.Second), "keep-alive", "ping a client after this much silence, and drop it after twice that")
	flags.Var(flagvalue.Duration(&settings.TopicIdleAfter, 100*time.Millisecond), "topic-idle-after", "close an unused topic's ledgers after this long")
}

// policyValue is a policy at the broker's level.
type policyValue struct {
	policy *policy.Policy
	values map[string]string
}

func (policyValue) Type() string { return "policy" }

func (v policyValue) String() string { return cmp.Or(v.values[v.policy.Name], v.policy.Default) }

func (v policyValue) Set(text string) error {
	value, err := v.policy.Check(text)
	if err == nil {
		v.values[v.policy.Name] = value
	}
	return err
}

func addScheduleFlags(command *cobra.Command, settings *broker.Settings) {
	command.Flags().Var(flagvalue.DurationOrZero(&settings.Backups.Every, time.Second), "backup-every", "save the metadata under --offload-url this often; 0 for never")
	command.Flags().Var(flagvalue.Count(&settings.Backups.Keep, 1), "backup-keep", "how many of those backups to keep")
	command.PreRunE = func(*cobra.Command, []string) error {
		if settings.Backups.Every > 0 && settings.Offload.Default == (offload.Destination{}) {
			return clash.Errorf("--backup-every needs --offload-url")
		}
		return nil
	}
}

func addStorageFlags(command *cobra.Command, storage *server.Storage) {
	storage.ScrubEvery = 7 * 24 * time.Hour
	command.Flags().Var(flagvalue.Size(&storage.MinFreeBytes, 16*units.MiB), "min-free", "take no more messages with less than this free")
	command.Flags().Lookup("min-free").DefValue = "a tenth of the disk, from 64MiB to 1GiB"
	command.Flags().Var(flagvalue.Duration(&storage.ScrubEvery, time.Second), "scrub-every", "check all that is stored this often")
}

func requireDataDir(command *cobra.Command, process *server.Process) {
	addDataDirFlag(command, process)
	_ = command.MarkFlagRequired("data-dir") // It fails only for a flag that is not there.
}

func parseQuorum(text string) (q ledger.Quorum, err error) {
	if _, err := fmt.Sscanf(text, "%d/%d/%d", &q.Ensemble, &q.Write, &q.Ack); err != nil || q.String() != text {
		return q, fmt.Errorf("%s is not a quorum; write it like 3/3/2", names.Quote(text))
	}
	return q, q.Check()
}

func addQuotaFlag(command *cobra.Command, target *int64) {
	*target = metastore.DefaultQuotaBytes
	command.Flags().Var(flagvalue.Size(target, units.MiB), "metastore-quota", "the size of etcd at which it takes no more writes")
}

// leastRate keeps a part from outlasting its request's deadline.
const leastRate = units.MiB
