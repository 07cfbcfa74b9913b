package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/broker"
	"github.com/varve-io/varve/internal/backup"
	"github.com/varve-io/varve/internal/units"
	"github.com/varve-io/varve/internal/vfs"
	"github.com/varve-io/varve/metastore"
	"github.com/varve-io/varve/metastore/embedded"
	"github.com/varve-io/varve/offload"
)

// backupSilence is how long a server may send nothing.
const backupSilence = 2 * time.Minute

func addScheduleFlags(command *cobra.Command, settings *broker.Settings) {
	every := durationValue(&settings.Backups.Every, time.Second)
	parse := every.parse
	every.parse = func(text string) (time.Duration, error) {
		if text == "0" || text == "0s" {
			return 0, nil
		}
		return parse(text)
	}
	command.Flags().Var(every, "backup-every", "save the metadata under --offload-url this often; 0 for never")
	command.Flags().Var(countValue(&settings.Backups.Keep, 1), "backup-keep", "how many of those backups to keep")
	command.PreRunE = func(*cobra.Command, []string) error {
		if settings.Backups.Every > 0 && settings.Offload.Default == (offload.Destination{}) {
			return errors.New("--backup-every needs --offload-url")
		}
		return nil
	}
}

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
		Args:    takes(notEmpty),
	}
	addAdminURLFlag(command, &adminURL)
	access := addAccessFlags(command)
	command.Flags().BoolVar(&metadataOnly, "metadata-only", false, "leave a standalone server's messages out")
	command.Flags().Var(addressValue(&member, ""), "from-member", "read one member of etcd, which needs no broker and no majority, and may be behind")
	command.Flags().Var(textValue(&dir, "directory", notEmpty), "from-dir", "read the metadata in the --data-dir of a stopped member or standalone server")
	command.MarkFlagsMutuallyExclusive("from-member", "from-dir")
	command.RunE = running(func(command *cobra.Command, args []string) error {
		ctx := command.Context()
		fetch := func(use func(io.Reader) error) error {
			if dir != "" {
				return backupOfDirectory(dir, use)
			} else if member != "" {
				return backupOfMember(ctx, etcdAccess{[]string{member}, access.ca, access.cert, access.key}, use)
			}
			return admin{ctx, access.adminClient(), adminURL.settled(access.wantsTLS()), access}.backup(metadataOnly, use)
		}
		var saved *backup.Reader
		save := func(to io.Writer) error {
			return fetch(func(from io.Reader) (err error) {
				saved, err = checkBackup(io.TeeReader(from, to))
				return err
			})
		}
		if args[0] == "-" {
			return save(command.OutOrStdout())
		}
		if err := createPrivately(args[0], save); err != nil {
			return err
		}
		_, err := fmt.Fprintf(command.OutOrStdout(), "Saved %s, in %s.\n", describeBackup(saved), units.Roughly(float64(saved.Bytes())))
		return err
	})
	command.AddCommand(newBackupCheck(), newBackupList())
	return command
}

func checkBackup(from io.Reader) (*backup.Reader, error) {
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

// createPrivately gives the file its name only once it is whole and synced.
func createPrivately(path string, write func(io.Writer) error) error {
	refuseExisting := func() error {
		if _, err := os.Lstat(path); err == nil {
			return fmt.Errorf("%s already exists, and is never overwritten", path)
		}
		return nil
	}
	if err := refuseExisting(); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.part")
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		return fmt.Errorf("cannot create %s: %w", path, pathErr.Err)
	} else if err != nil {
		return err
	}
	if err = write(file); err == nil {
		err = file.Sync()
	}
	if err = cmp.Or(err, file.Close(), refuseExisting()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
		return err
	}
	dir, err := vfs.OpenDir(filepath.Dir(path))
	if err != nil {
		return err
	}
	return dir.Sync()
}

// backup has no limit on its time, only on a silence.
func (a admin) backup(metadataOnly bool, use func(io.Reader) error) error {
	ctx, cancel := context.WithCancelCause(a.ctx)
	defer cancel(nil)
	silence := time.AfterFunc(backupSilence, func() { cancel(fmt.Errorf("%v sent nothing for %v", a.url, backupSilence)) })
	defer silence.Stop()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, fmt.Sprintf("%v/varve/backup?metadataOnly=%t", a.url, metadataOnly), nil)
	if err != nil {
		return err
	}
	if err := a.access.authorize(request); err != nil {
		return err
	}
	response, err := a.client.Do(request)
	if err != nil {
		return cmp.Or(context.Cause(ctx), unreachable(a.url, err))
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusOK {
		return use(watchedReader{response.Body, silence})
	}
	refused := &refusedError{status: response.StatusCode, Reason: fmt.Sprintf("%s answered %s", a.url, response.Status)}
	_ = json.NewDecoder(io.LimitReader(response.Body, maxReplyBytes)).Decode(refused) // What is not ours gives no reason.
	if refused.status == http.StatusUnauthorized {
		return a.access.refused(a.url, refused.Reason)
	}
	return refused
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

// openInput takes - for standard input.
func openInput(command *cobra.Command, path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(command.InOrStdin()), nil
	}
	return os.Open(path)
}

func newBackupCheck() *cobra.Command {
	return &cobra.Command{
		Use: "check FILE", Short: "Read a backup through, and say what it is", Args: takes(notEmpty),
		RunE: running(func(command *cobra.Command, args []string) error {
			file, err := openInput(command, args[0])
			if err != nil {
				return err
			}
			defer func() { _ = file.Close() }()
			r, err := checkBackup(file)
			if err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			_, err = fmt.Fprintf(command.OutOrStdout(), "It is whole: %s, with %s and %s of log.\n", describeBackup(r), units.Counted(len(r.Records), "record"), units.Roughly(float64(r.LogBytes)))
			return err
		}),
	}
}

func backupName(found offload.Listed) string {
	return strings.TrimSuffix(path.Base(found.Key), offload.BackupSuffix)
}

func newBackupList() *cobra.Command {
	return archiveCommand(&cobra.Command{Use: "list", Short: "List the scheduled backups in a bucket", Args: cobra.NoArgs}, func(a *archives, _ []string) error {
		found, err := offload.FindBackups(a.ctx, a.store, a.cluster)
		if err != nil {
			return err
		}
		text := "CLUSTER\tBACKUP\tSIZE\n"
		for _, cluster := range slices.Sorted(maps.Keys(found)) {
			for _, one := range found[cluster] {
				text += fmt.Sprintf("%s\t%s\t%s\n", printable(cluster), printable(backupName(one)), units.Roughly(float64(one.Size)))
			}
		}
		_, err = io.WriteString(a.out, align(text))
		return err
	})
}
