package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/backup"
	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/cli/progress"
	"github.com/varve-io/varve/internal/cli/terminal"
	"github.com/varve-io/varve/internal/units"
	"github.com/varve-io/varve/metastore"
	"github.com/varve-io/varve/metastore/embedded"
	"github.com/varve-io/varve/offload"
)

// backupSilence is how long a server may send nothing.
const backupSilence = 2 * time.Minute

func newBackup() *cobra.Command {
	var (
		adminURL     endpoint
		metadataOnly bool
		member, dir  string
	)
	command := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save a running standalone server, or a cluster's metadata",
		Long: `Save a running standalone server, or a cluster's metadata, as of one moment. FILE is never
overwritten, and - is standard output. It holds secrets, so only its owner may read it.`,
		Example: "  varve backup monday.backup\n  varve backup rescued.backup --from-member a:2379",
		Args:    takes(flagvalue.NotEmpty),
	}
	addAdminURLFlag(command, &adminURL)
	access := addAccessFlags(command)
	command.Flags().BoolVar(&metadataOnly, "metadata-only", false, "leave a standalone server's messages out")
	command.Flags().Var(flagvalue.Address(&member, ""), "from-member", "read one member of etcd, which needs no broker and no majority, and may be behind")
	command.Flags().Var(flagvalue.Directory(&dir), "from-dir", "read the metadata in the --data-dir of a stopped member or standalone server")
	command.MarkFlagsMutuallyExclusive("from-member", "from-dir")
	command.AddCommand(newBackupCheck(), newBackupList())
	return answering(command, func(command *cobra.Command, args []string) (answer, error) {
		ctx := command.Context()
		fetch := func(use func(io.Reader) error) error {
			if dir != "" {
				return backupOfDirectory(dir, use)
			} else if member != "" {
				return backupOfMember(ctx, etcdAccess{[]string{member}, access.ca, access.cert, access.key}, use)
			}
			return access.admin(ctx, adminURL).backup(metadataOnly, use)
		}
		var saved *backup.Reader
		save := func(to io.Writer) error {
			return fetch(func(from io.Reader) (err error) {
				saved, err = checkBackup(command, "Saved", io.TeeReader(from, to))
				return err
			})
		}
		if args[0] == "-" && terminal.Is(command.OutOrStdout()) {
			return answer{}, coded(exitUsage, errors.New("a backup is not for a terminal; name a file, or redirect the output"))
		} else if args[0] == "-" {
			return answer{}, save(command.OutOrStdout())
		}
		if err := createPrivately(args[0], save); err != nil {
			return answer{}, err
		}
		return aboutBackup(saved, said("Saved %s, in %s.", describeBackup(saved), units.Roughly(float64(saved.Bytes())))), nil
	})
}

func aboutBackup(r *backup.Reader, a answer) answer {
	return a.with("cluster", r.Cluster).with("taken", r.Taken).with("withMessages", r.WithLog).with("records", len(r.Records)).with("bytes", r.Bytes())
}

func checkBackup(command *cobra.Command, verb string, from io.Reader) (*backup.Reader, error) {
	from, stop := progress.WatchReading(command.ErrOrStderr(), verb, from)
	defer stop()
	r, err := backup.Open(from)
	if err != nil {
		return nil, err
	}
	return r, r.ReadAll(nil)
}

func describeBackup(r *backup.Reader) string {
	what := "the metadata"
	if r.WithLog {
		what = "the messages and metadata"
	}
	return fmt.Sprintf("%s of cluster %s as of %s", what, printable(r.Cluster), r.Taken.Format(time.RFC3339))
}

// backup has no limit on its time, only on a silence.
func (a admin) backup(metadataOnly bool, use func(io.Reader) error) error {
	ctx, cancel := context.WithCancelCause(a.ctx)
	defer cancel(nil)
	quiet := time.AfterFunc(backupSilence, func() { cancel(coded(exitUnreachable, fmt.Errorf("%v sent nothing for %v", a.url, backupSilence))) })
	defer quiet.Stop()
	response, err := a.open(ctx, http.MethodPost, fmt.Sprint("/varve/backup?metadataOnly=", metadataOnly), "")
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	defer func() { _ = response.Body.Close() }()
	return use(watchedReader{response.Body, quiet})
}

// watchedReader runs its timer only while it waits.
type watchedReader struct {
	io.Reader
	silence *time.Timer
}

func (r watchedReader) Read(into []byte) (int, error) {
	r.silence.Reset(backupSilence)
	defer r.silence.Stop()
	return r.Reader.Read(into)
}

func backupOfMember(ctx context.Context, member etcdAccess, use func(io.Reader) error) error {
	return member.with(ctx, func(etcd *metastore.Etcd) error {
		snapshot, err := (&backup.Taker{Source: backup.Source{Etcd: etcd, Local: true}}).Take(ctx, true)
		if err != nil {
			return err
		}
		return pipe(snapshot, use)
	})
}

func backupOfDirectory(dataDir string, use func(io.Reader) error) error {
	keys, revision, err := embedded.ReadStopped(filepath.Join(dataDir, "etcd"))
	if err != nil {
		return err
	}
	snapshot, err := backup.Of(metastore.DumpOf(keys), revision)
	if err != nil {
		return err
	}
	return pipe(snapshot, use)
}

func pipe(snapshot *backup.Snapshot, use func(io.Reader) error) error {
	from, to := io.Pipe()
	defer func() { _ = from.Close() }()
	go func() {
		defer snapshot.Close()
		to.CloseWithError(snapshot.Write(to))
	}()
	return use(from)
}

func newBackupCheck() *cobra.Command {
	return answering(&cobra.Command{
		Use: "check FILE", Short: "Read a backup through, and say what it is", Example: "  varve backup check monday.backup", Args: takes(flagvalue.NotEmpty),
	}, func(command *cobra.Command, args []string) (answer, error) {
		file, err := openInput(command, args[0])
		if err != nil {
			return answer{}, err
		}
		defer func() { _ = file.Close() }()
		r, err := checkBackup(command, "Checked", file)
		if err != nil {
			return answer{}, fmt.Errorf("%s: %w", args[0], err)
		}
		return aboutBackup(r, said("It is whole: %s, with %s and %s of log.", describeBackup(r), units.Counted(len(r.Records), "record"), units.Roughly(float64(r.LogBytes)))), nil
	})
}

func backupName(found offload.Listed) string {
	return strings.TrimSuffix(path.Base(found.Key), offload.BackupSuffix)
}

func newBackupList() *cobra.Command {
	return archiveCommand(&cobra.Command{
		Use: "list", Short: "List the scheduled backups in a bucket", Example: "  varve backup list --offload-url s3://bucket/varve", Args: cobra.NoArgs,
	}, func(a *archives, _ []string) (answer, error) {
		found, err := offload.FindBackups(a.ctx, a.store, a.cluster)
		if err != nil {
			return answer{}, err
		}
		text, all := "CLUSTER\tBACKUP\tSIZE\n", []fields{}
		for _, cluster := range slices.Sorted(maps.Keys(found)) {
			for _, one := range found[cluster] {
				text += fmt.Sprintf("%s\t%s\t%s\n", printable(cluster), printable(backupName(one)), units.Roughly(float64(one.Size)))
				all = append(all, fields{"cluster": cluster, "backup": backupName(one), "bytes": one.Size})
			}
		}
		return answer{align(text), all}, nil
	})
}
