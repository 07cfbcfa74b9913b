package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/backup"
	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/cli/progress"
	"github.com/varve-io/varve/internal/restore"
	"github.com/varve-io/varve/metastore"
	"github.com/varve-io/varve/offload"
)

// restoration is what `varve restore` was told.
type restoration struct {
	restore.Options
	etcd             etcdAccess
	dataDir, cluster string
	quotaBytes       int64
	fromBucket       bool
}

func newRestore() *cobra.Command {
	r := &restoration{}
	command := &cobra.Command{
		Use:   "restore BACKUP",
		Short: "Restore a standalone server, or a cluster's metadata",
		Long: `Restore a standalone server into an empty directory, or a cluster's metadata into an empty etcd
while every broker and bookie is stopped. BACKUP is a file, or - for standard input. With
--from-bucket it is a name that varve backup list shows, or latest.

Nothing is overwritten, and the bucket is only read. If it is interrupted, run it again.`,
		Example: `  varve restore monday.backup --data-dir /var/lib/varve
  varve restore latest --from-bucket --offload-url s3://bucket/varve --etcd a:2379,b:2379,c:2379`,
		Args:    takes(flagvalue.NotEmpty),
		PreRunE: func(*cobra.Command, []string) error { return r.check() },
	}
	flags := command.Flags()
	flags.Var(flagvalue.Directory(&r.dataDir), "data-dir", "the standalone server's directory")
	flags.Var(flagvalue.Addresses(&r.etcd.endpoints), "etcd", "the members of the cluster's new etcd, separated by commas")
	markAlternatives(command, "data-dir", "etcd")
	r.etcd.addTLSFlags(command)
	addQuotaFlag(command, &r.quotaBytes)
	addOffloadFlags(command, &r.Offload)
	flags.Var(destinationsValue(&r.Offload.Allowed), "offload-allow", "other places that objects may be in, as the brokers have it")
	flags.BoolVar(&r.fromBucket, "from-bucket", false, "take a scheduled backup from under --offload-url")
	flags.StringVar(&r.cluster, "cluster", "", "the cluster's `name`, or its folder, if the bucket has backups of several")
	flags.BoolVar(&r.SkipBucket, "skip-bucket", false, "do not look for what was offloaded or deleted after the backup")
	flags.BoolVar(&r.AcceptEmptyBucket, "accept-empty-bucket", false, "believe that a bucket with nothing of the cluster has lost it all")
	return answering(command, func(command *cobra.Command, args []string) (answer, error) { return r.run(command, args[0]) })
}

func (r *restoration) check() error {
	if (r.dataDir == "") == (len(r.etcd.endpoints) == 0) {
		return errors.New("give either --data-dir, for a standalone server, or --etcd, for a cluster")
	} else if r.fromBucket && r.Offload.Default == (offload.Destination{}) {
		return errors.New("--from-bucket needs --offload-url")
	}
	return nil
}

func (r *restoration) run(command *cobra.Command, name string) (_ answer, err error) {
	ctx := command.Context()
	r.Logger, r.Offload.S3 = slog.New(slog.DiscardHandler), r.Offload.S3.FromEnvironment(os.Getenv)
	var input io.ReadCloser
	if r.fromBucket {
		input, name, err = r.fetch(ctx, name)
	} else {
		input, err = openInput(command, name)
	}
	if err != nil {
		return answer{}, err
	}
	defer func() { _ = input.Close() }()
	counted, stop := progress.WatchReading(command.ErrOrStderr(), "Restoring: read", input)
	defer stop()
	var report restore.Report
	from, err := backup.Open(counted)
	next := "Start the bookies and the brokers"
	if err == nil && r.dataDir != "" {
		next = "Start varve standalone on " + r.dataDir
		report, err = restore.ToDirectory(ctx, from, r.dataDir, r.quotaBytes, r.Options)
	} else if err == nil {
		err = r.etcd.with(ctx, func(etcd *metastore.Etcd) (err error) {
			report, err = restore.ToEtcd(ctx, from, etcd, r.Options)
			return err
		})
	}
	if errors.Is(err, restore.ErrFinishedEarlier) {
		return said("An earlier restore had only its last step left. That is done, and %s was not used. %s.", name, next), nil
	} else if err != nil {
		return answer{}, fmt.Errorf("cannot restore %s: %w", name, err)
	}
	if !from.WithLog {
		next += ", then see what is missing with `varve repair status`"
	}
	return aboutBackup(from, describeRestore(report).and(said("Restored %s.", describeBackup(from))).and(said("%s.", next))), nil
}

func (r *restoration) fetch(ctx context.Context, name string) (body io.ReadCloser, key string, err error) {
	tier, err := offload.Open(ctx, offload.Config{Settings: r.Offload, Logger: r.Logger})
	if err != nil {
		return nil, "", err
	}
	store, err := tier.StoreAt(r.Offload.Default)
	if err != nil {
		return nil, "", err
	}
	found, err := offload.FindBackups(ctx, store, r.cluster)
	clusters := slices.Sorted(maps.Keys(found))
	switch {
	case err != nil:
		return nil, "", fmt.Errorf("%v: %w", r.Offload.Default, err)
	case len(clusters) > 1:
		return nil, "", fmt.Errorf("%v has backups of several clusters; choose one of %q with --cluster", r.Offload.Default, clusters)
	case len(clusters) == 1:
		for _, one := range slices.Backward(found[clusters[0]]) {
			if name == "latest" || name == backupName(one) {
				body, err = backup.Fetch(ctx, store, one)
				return body, backupName(one), err
			}
		}
	}
	return nil, "", coded(exitNotFound, fmt.Errorf("%v has no backup %s; `varve backup list` shows those that it has", r.Offload.Default, printable(name)))
}

func describeRestore(report restore.Report) answer {
	topics := []fields{}
	var table, notes strings.Builder
	for _, topic := range report.Topics {
		if table.Len() == 0 {
			table.WriteString("TOPIC\tLEDGERS OFFLOADED SINCE\tCREATED SINCE\tDELETED SINCE\n")
		}
		fmt.Fprintf(&table, "%s\t%d\t%d\t%d\n", printable(topic.Name), topic.Linked, topic.Added, topic.Deleted)
		topics = append(topics, fields{
			"topic": topic.Name, "ledgersOffloadedSince": topic.Linked, "ledgersCreatedSince": topic.Added, "ledgersDeletedSince": topic.Deleted, "problems": orNothing(topic.Problems),
		})
		for _, problem := range topic.Problems {
			fmt.Fprintf(&notes, "%s: %s.\n", printable(topic.Name), printable(problem))
		}
	}
	for _, note := range report.Notes {
		fmt.Fprintln(&notes, printable(note))
	}
	return answer{align(table.String()) + notes.String(), fields{"topics": topics, "notes": orNothing(report.Notes)}}
}
