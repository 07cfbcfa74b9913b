package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/cli/progress"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/units"
	"github.com/varve-io/varve/offload"
)

func addOffloadFlags(command *cobra.Command, settings *offload.Settings) {
	flags := command.Flags()
	flags.Var(flagvalue.New(&settings.Default, "url", orNone(offload.ParseDestination), offload.Destination.String),
		"offload-url", "where cold ledgers are: s3://BUCKET/PREFIX, with the usual AWS_* variables, or file:///PATH")
	flags.Var(flagvalue.Text(&settings.S3.Endpoint, "url", parsedBy(orNone(offload.ParseEndpoint))), "offload-endpoint", "the S3 server, if it is not Amazon's")
	flags.BoolVar(&settings.S3.InstanceRole, "offload-instance-role", false, "get credentials for S3 from the machine's or the pod's role")
}

func newOffload() *cobra.Command {
	return newGroup("offload", "Read offloaded topics from their bucket alone, with no cluster", newOffloadInspect(), newOffloadExport())
}

// archives is a command's way to a store.
type archives struct {
	ctx     context.Context
	store   offload.Store
	cluster string
	// readBytes counts the payloads that scans have read.
	readBytes atomic.Int64
	// problems are told as they are met. They fail the command once it has done all that it can.
	warnings io.Writer
	problems int
}

func (a *archives) report(problems ...error) {
	for _, problem := range problems {
		a.problems++
		_, _ = fmt.Fprintln(a.warnings, "varve:", printable(oneLine(problem.Error())))
	}
}

func archiveCommand(command *cobra.Command, run func(a *archives, args []string) (answer, error)) *cobra.Command {
	var settings offload.Settings
	a := &archives{}
	addOffloadFlags(command, &settings)
	command.Flags().StringVar(&a.cluster, "cluster", "", "the cluster's `name`, or its folder, if several have the topic")
	command.PreRunE = func(*cobra.Command, []string) error {
		if settings.Default == (offload.Destination{}) {
			return errors.New("say where the objects are with --offload-url")
		}
		return nil
	}
	return answering(command, func(command *cobra.Command, args []string) (result answer, _ error) {
		a.ctx, a.warnings, settings.S3 = command.Context(), command.ErrOrStderr(), settings.S3.FromEnvironment(os.Getenv)
		tier, err := offload.Open(a.ctx, offload.Config{Settings: settings, Logger: slog.New(slog.DiscardHandler)})
		if err == nil {
			a.store, err = tier.StoreAt(settings.Default)
		}
		if err == nil {
			result, err = run(a, args)
		}
		if err == nil && a.problems > 0 {
			err = fmt.Errorf("not everything could be read: %s", units.Counted(a.problems, "problem"))
		}
		if err != nil {
			err = fmt.Errorf("%v: %w", settings.Default, err)
		}
		return result, err
	})
}

func (a *archives) showReading() (stop func()) {
	return progress.Watch(a.warnings, func() string { return "Read " + units.Roughly(float64(a.readBytes.Load())) })
}

func newOffloadInspect() *cobra.Command {
	var verify bool
	command := archiveCommand(&cobra.Command{
		Use:     "inspect [TOPIC]",
		Short:   "List the topics in a bucket, or the ledgers of one",
		Example: "  varve offload inspect orders --offload-url s3://history/varve --verify",
		Args:    mayTake(isTopic),
	}, func(a *archives, args []string) (answer, error) {
		defer a.showReading()()
		if len(args) == 0 {
			return a.listTopics()
		}
		found, err := offload.FindArchives(a.ctx, a.store, a.cluster, checkedTopic(args[0]))
		if len(found) == 0 && err != nil {
			return answer{}, err
		}
		text, all := "", []any{}
		for _, archive := range found {
			described := a.describe(archive, verify)
			text, all = text+described.text, append(all, described.data)
		}
		return answer{text, all}, err
	})
	command.Flags().BoolVar(&verify, "verify", false, "also read every block, and check it")
	return command
}

func (a *archives) listTopics() (answer, error) {
	summaries, err := offload.Topics(a.ctx, a.store)
	if err != nil {
		return answer{}, err
	}
	var text strings.Builder
	all := []fields{}
	text.WriteString("CLUSTER\tTOPIC\tOBJECTS\tSIZE\n")
	for _, s := range summaries {
		if s.Problem != nil {
			a.report(s.Problem)
		}
		fmt.Fprintf(&text, "%s\t%s\t%d\t%s\n", printable(s.Cluster), printable(s.Topic), s.Objects, units.Roughly(float64(s.Bytes)))
		all = append(all, fields{"cluster": s.Cluster, "topic": s.Topic, "objects": s.Objects, "bytes": s.Bytes})
	}
	if len(summaries) == 0 {
		text.Reset()
		text.WriteString("Nothing has been offloaded there.\n")
	}
	return answer{align(text.String()), all}, nil
}

func (a *archives) describe(archive offload.Archive, verify bool) answer {
	ledgers := []fields{}
	var text strings.Builder
	fmt.Fprintf(&text, "%s\nLEDGER\tENTRIES\tMESSAGES\tFROM\tTO\tSIZE\tSTORED\tKEY\n", printable(archive.Topic.String()))
	a.report(archive.Problems...)
	for _, l := range archive.Ledgers {
		messages, from, to := l.Last.FirstMessage+int64(l.Last.Messages)-l.First.FirstMessage, inUTC(l.First.UnixMillis), inUTC(l.Last.UnixMillis)
		ledgers = append(ledgers, fields{
			"ledger": l.Ledger, "entries": l.End - l.Start, "messages": messages, "from": from, "to": to, "bytes": l.Bytes, "storedBytes": l.Size, "key": l.Key,
		})
		fmt.Fprintf(&text, "%d\t%d\t%d\t%s\t%s\t%s\t%s\t%s\n", l.Ledger, l.End-l.Start, messages, from, to, units.Roughly(float64(l.Bytes)), units.Roughly(float64(l.Size)), printable(l.Key))
		if verify {
			a.scan(l, func([]entry.Entry) error { return nil })
		}
	}
	return answer{align(text.String()), fields{"topic": archive.Topic.String(), "ledgers": ledgers}}
}

// scan goes on from a spare where an object cannot be read, and otherwise to the next ledger.
func (a *archives) scan(l offload.Archived, visit func([]entry.Entry) error) {
	var err error
	next := l.Start
	for _, object := range append([]offload.Archived{l}, l.Spares...) {
		if err = offload.Scan(a.ctx, a.store, object.Key, object.Index, func(block []entry.Entry) error {
			block = block[min(max(int(next-block[0].Number), 0), len(block)):]
			next += entry.Number(len(block))
			for i := range block {
				a.readBytes.Add(int64(len(block[i].Payload)))
			}
			return visit(block)
		}); err == nil {
			return
		}
		err = fmt.Errorf("ledger %d at %s: %w", l.Ledger, object.Key, err)
	}
	a.report(err)
}

func destinationsValue(target *[]offload.Destination) pflag.Value {
	return flagvalue.ListOf(target, "urls", offload.ParseDestination).OrEmpty(nil)
}
