package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/perf"
	"github.com/varve-io/varve/internal/units"
)

const (
	maxPerfRate = 1_000_000_000
	// maxPerfKeys is for all producers together, since each numbers its own.
	maxPerfKeys = 1_000_000
	// maxPerfBytes bounds each of the sizes.
	maxPerfBytes = 2 * units.GiB
)

var compressions = map[string]pulsar.CompressionType{
	"none": pulsar.NoCompression, "lz4": pulsar.LZ4, "snappy": pulsar.SNAPPY, "zlib": pulsar.ZLib, "zstd": pulsar.ZSTD,
}

func newPerfProduce() *cobra.Command {
	options := perf.ProduceOptions{
		Producers: 1, PayloadBytes: int64(units.KiB), Pending: 8192, PendingBytes: int64(64 * units.MiB),
		BatchMessages: 1000, BatchBytes: int64(256 * units.KiB), BatchDelay: 10 * time.Millisecond, Timeout: 30 * time.Second,
	}
	var shared *perfFlags
	var synchronous bool
	command := &cobra.Command{
		Use:   "produce TOPIC",
		Short: "Publish made-up messages, and show the rate and the latency to their receipts",
		Long: `Publish made-up messages, and show the rate and the latency to their receipts: a line
each second, and a summary at the end or on Ctrl-C. The messages are stored and
delivered like any others, so use a topic of its own, and delete that afterwards.

Flat out, latency is mostly the wait behind other pending messages. With --rate it
counts from when each message was due, so a stall is charged to all that it delays.
Percentiles are within 0.4%. It fails unless every send is confirmed.`,
		Example: `  varve perf produce perf                                # flat out, 1 KiB, batched
  varve perf produce perf --rate 1000 --no-batch -d 1m   # latency at a steady rate
  varve perf produce perf --sync --producers 16          # each waits for its receipt
  varve perf produce perf --size 100B -n 1000000 --topics 4 -o json`,
		Args: takes(isTopic),
		RunE: running(func(command *cobra.Command, _ []string) error {
			return perfProduce(command, shared, options)
		}),
	}
	flags := command.Flags()
	flags.Var(flagvalue.Size(&options.PayloadBytes, perf.StampBytes), "size", "the size of each message's payload")
	flags.VarP(flagvalue.CountUpTo(&options.Rate, 0, maxPerfRate), "rate", "r", "messages a second, of all producers together; 0 is flat out")
	flags.Var(flagvalue.CountUpTo(&options.Producers, 1, maxPerfClients), "producers", "how many for each topic")
	flags.BoolVar(&synchronous, "sync", false, "have each producer wait for a receipt before its next send")
	flags.BoolVar(&options.Unbatched, "no-batch", false, "send each message by itself")
	flags.Var(flagvalue.CountUpTo(&options.BatchMessages, 1, maxPerfQueue), "batch-messages", "the most messages in a batch")
	flags.Var(flagvalue.Size(&options.BatchBytes, 1), "batch-bytes", "the largest batch")
	flags.Var(flagvalue.Duration(&options.BatchDelay, 100*time.Microsecond), "batch-delay", "the longest that a batch waits to fill")
	flags.Var(flagvalue.CountUpTo(&options.Pending, 1, maxPerfQueue), "pending-messages", "the most unconfirmed messages of each producer")
	flags.Var(flagvalue.Size(&options.PendingBytes, perf.StampBytes), "pending-bytes", "the most unconfirmed payload of all producers together")
	flags.Var(flagvalue.Choice(&options.Compression, "codec", compressions), "compression", "none, lz4, snappy, zlib or zstd")
	flags.BoolVar(&options.Compressible, "compressible", false, "make half of each payload zeros; otherwise it is random, and does not compress")
	flags.Var(flagvalue.CountUpTo(&options.Keys, 0, maxPerfKeys), "keys", "give the messages this many keys in turn, and batch by key, as key-shared consumers need")
	flags.Var(flagvalue.Duration(&options.Timeout, time.Second), "timeout", "give up when the server confirms nothing for this long")
	shared = addPerfFlags(command, 10*time.Second, func(span perf.Span, topics []string) error {
		options.Span, options.Topics = span, topics
		if synchronous {
			options.Pending, options.Unbatched = 1, true
		}
		return checkPerfProduce(flags, options, synchronous)
	})
	return command
}

func checkPerfProduce(flags *pflag.FlagSet, o perf.ProduceOptions, synchronous bool) error {
	switch producers := o.Producers * int64(len(o.Topics)); {
	case producers > maxPerfClients:
		return fmt.Errorf("--topics times --producers is %d; the most is %d", producers, maxPerfClients)
	case producers*o.Keys > maxPerfKeys:
		return fmt.Errorf("--keys times the %s is %d; the most is %d", units.Counted(producers, "producer"), producers*o.Keys, maxPerfKeys)
	case max(o.PayloadBytes, o.BatchBytes, o.PendingBytes) > int64(maxPerfBytes):
		return fmt.Errorf("--size, --batch-bytes and --pending-bytes can be at most %v", maxPerfBytes)
	case o.PendingEach() == 0:
		return fmt.Errorf("--pending-bytes %v has no room for a message of %v from each of %s; raise it, or lower --size",
			units.Size(o.PendingBytes), units.Size(o.PayloadBytes), units.Counted(producers, "producer"))
	case synchronous:
		return refuseWith(flags, "sync", "sends one message at a time", "pending-messages", "batch-messages", "batch-bytes", "batch-delay")
	case o.Unbatched:
		return refuseWith(flags, "no-batch", "makes no batches", "batch-messages", "batch-bytes", "batch-delay")
	}
	return nil
}

func perfProduce(command *cobra.Command, f *perfFlags, options perf.ProduceOptions) error {
	c, producers, err := attachPerf(command.Context(), f, "publish to", options.Topics, func(c *connection) (*perf.Producers, error) {
		return perf.OpenProducers(c.ctx, c.client, options)
	})
	if err != nil {
		return err
	}
	defer c.close()
	report := &perfReport{out: command.OutOrStdout(), asJSON: wantsJSON(command)}
	report.start(describeProducing(options))
	result, err := producers.Run(c.ctx, report.interval)
	switch {
	case refusalOf(c.ctx) != nil:
		err = refusalOf(c.ctx)
	case err != nil && strings.Contains(err.Error(), "MaxMessageSize"): // Not all of the client's errors for it are exported.
		err = fmt.Errorf("%w; lower --size, since a message and its metadata must fit the server's limit", err)
	case errors.Is(err, pulsar.ErrProducerClosed):
		err = errors.New("a send failed, as the client has given up on its producer: the topic was terminated or deleted, or another producer took it for itself")
	case errors.Is(err, perf.ErrSilent):
		err = cmp.Or(c.lostServer(), fmt.Errorf("%w (`varve topic stats` shows whether a quota holds it)", err))
	}
	reportProduced(report, options, result, err)
	return cmp.Or(err, report.err)
}

func describeProducing(o perf.ProduceOptions) string {
	pace, batching := "flat out", "batched"
	if o.Rate > 0 {
		pace = fmt.Sprintf("at %d a second", o.Rate)
	}
	if o.Unbatched {
		batching = "unbatched"
	}
	if o.Compression != pulsar.NoCompression {
		batching += ", " + flagvalue.NameOf(compressions, o.Compression)
	}
	return fmt.Sprintf("Publishing %v messages to %s, %s, %s.\n%s, %s, with at most %d pending each.",
		units.Size(o.PayloadBytes), describePerfTopics(o.Topics), pace, describeSpan(o.Span),
		units.Counted(o.Producers*int64(len(o.Topics)), "producer"), batching, o.PendingEach())
}

func reportProduced(report *perfReport, o perf.ProduceOptions, result perf.Produced, err error) {
	failed := result.Sent - result.Confirmed
	summary := newPerfSummary(o.Span, result.Summary, result.Reconnects, err)
	if result.Unsent > 0 {
		summary.note("It could not keep up with --rate. %s that fell due went unsent, and would have had the longest latencies.", units.Counted(result.Unsent, "message"))
	}
	if report.asJSON {
		report.printJSON(struct {
			perfSummary
			Sent      int64 `json:"sent"`
			Confirmed int64 `json:"confirmed"`
			Failed    int64 `json:"failed"`
			Unsent    int64 `json:"unsent"`
		}{summary, result.Sent, result.Confirmed, failed, result.Unsent})
		return
	}
	report.summary(summary, "to the receipt", fmt.Sprintf("whole run\t%d sent, %d confirmed, %d failed", result.Sent, result.Confirmed, failed))
}
