package cli

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/perf"
	"github.com/varve-io/varve/internal/units"
)

var (
	perfStarts = map[string]pulsar.SubscriptionInitialPosition{"earliest": pulsar.SubscriptionPositionEarliest, "latest": pulsar.SubscriptionPositionLatest}

	perfDoubts = map[perf.Doubt]string{
		perf.OtherConsumers: "other consumers of the subscription may have had those messages. Use --type exclusive, or leave out -s",
		perf.StartedAnew:    "a subscription that is not durable starts anew when it reconnects. Name a durable one with -s",
		perf.UnderWay:       "those messages may have been on their way to a consumer. Let the run end by --idle",
		perf.TooManyGaps:    "there were too many to follow. Use fewer consumers, or a lower --prefetch",
	}
)

func newPerfConsume() *cobra.Command {
	options := perf.ConsumeOptions{Subscriptions: 1, Consumers: 1, Prefetch: 10_000, Wait: time.Minute, Idle: 10 * time.Second}
	var shared *perfFlags
	command := &cobra.Command{
		Use:   "consume TOPIC",
		Short: "Receive messages, and show the rate, the end-to-end latency and any loss",
		Long: `Receive messages, and show the rate, the end-to-end latency and any loss: a line each
second from the first message, and a summary at the end or on Ctrl-C.

Latency counts from a time that "varve perf produce" puts in each message, so on two
machines it is only as good as their clocks agree. Percentiles are within 0.4%. It checks
the producers' numbering too, and exits with 1 if messages are missing. Any other
message counts only for the rate.

Without -s it touches no existing subscription, and leaves none behind. With -s it
acknowledges what it receives, so that subscription's other consumers never get it.`,
		Example: `  varve perf consume perf                       # start it first, then perf produce
  varve perf consume perf --from earliest       # how fast a backlog is read
  varve perf consume perf --type shared --consumers 4
  varve perf consume perf -s check -n 1000000   # fails unless they all come`,
		Args: takes(isTopic),
		RunE: running(func(command *cobra.Command, _ []string) error {
			return perfConsume(command, shared, options)
		}),
	}
	flags := command.Flags()
	flags.VarP(flagvalue.Text(&options.Subscription, "name", isSubscription), "subscription", "s", "consume and acknowledge through this durable subscription, which stays")
	flags.Var(flagvalue.Choice(&options.Type, "type", subscriptionTypes), "type", "exclusive, failover, shared or key-shared")
	flags.Var(flagvalue.Choice(&options.From, "position", perfStarts), "from", "earliest or latest; a subscription that exists goes on from where it is")
	flags.Var(flagvalue.CountUpTo(&options.Subscriptions, 1, maxPerfClients), "subscriptions", "how many for each topic; each gets every message")
	flags.Var(flagvalue.CountUpTo(&options.Consumers, 1, maxPerfClients), "consumers", "how many for each subscription")
	flags.Var(flagvalue.CountUpTo(&options.Prefetch, 1, maxPerfQueue), "prefetch", "how many messages each consumer asks for ahead, from each partition")
	flags.Var(flagvalue.Duration(&options.Wait, 100*time.Millisecond), "wait", "give up if no message has come after this long")
	flags.Var(flagvalue.Duration(&options.Idle, 100*time.Millisecond), "idle", "stop once no more have come for this long")
	shared = addPerfFlags(command, time.Minute, func(span perf.Span, topics []string) error {
		options.Span, options.Topics = span, topics
		return checkPerfConsume(options)
	})
	return command
}

func checkPerfConsume(o perf.ConsumeOptions) error {
	switch consumers := int64(len(o.Topics)) * o.Subscriptions * o.Consumers; {
	case consumers > maxPerfClients:
		return fmt.Errorf("--topics times --subscriptions times --consumers is %d; the most is %d", consumers, maxPerfClients)
	case o.Consumers > 1 && o.Type == pulsar.Exclusive:
		return errors.New("an exclusive subscription takes one consumer; give --type shared to split the messages, or --subscriptions to have each get them all")
	case o.Subscriptions > 1 && o.Subscription != "":
		return errors.New("-s names one subscription, so it does not go with --subscriptions")
	}
	return nil
}

func perfConsume(command *cobra.Command, f *perfFlags, options perf.ConsumeOptions) error {
	c, consumers, err := attachPerf(command.Context(), f, "consume from", options.Topics, func(c *connection) (*perf.Consumers, error) {
		return perf.OpenConsumers(c.ctx, c.client, options)
	})
	if err != nil {
		return err
	}
	defer c.close()
	report := &perfReport{out: command.OutOrStdout(), asJSON: wantsJSON(command)}
	report.start(describeConsuming(options))
	result, err := consumers.Run(c.ctx, report.interval)
	silent := errors.Is(err, perf.ErrSilent)
	if silent && result.Received == 0 {
		err = fmt.Errorf("no message came in %v; run `varve perf produce` meanwhile, or read what is stored with --from earliest", options.Wait)
	}
	if silent || err == nil && result.WentIdle {
		err = cmp.Or(c.lostServer(), err)
	}
	err = cmp.Or(refusalOf(c.ctx), err)
	reportConsumed(report, options, result, err)
	return cmp.Or(err, report.err)
}

func describeConsuming(o perf.ConsumeOptions) string {
	kind, topics := flagvalue.NameOf(subscriptionTypes, o.Type), int64(len(o.Topics))
	through := fmt.Sprintf("%s, from %s", units.Counted(topics*o.Subscriptions, "temporary "+kind+" subscription"), flagvalue.NameOf(perfStarts, o.From))
	if o.Subscription != "" {
		through = fmt.Sprintf("the durable %s subscription %q, which stays until it is deleted", kind, o.Subscription)
	}
	return fmt.Sprintf("Consuming from %s, %s, or until idle for %v.\n%s on %s.",
		describePerfTopics(o.Topics), describeSpan(o.Span), o.Idle, units.Counted(topics*o.Subscriptions*o.Consumers, "consumer"), through)
}

func reportConsumed(report *perfReport, o perf.ConsumeOptions, result perf.Consumed, err error) {
	summary := newPerfSummary(o.Span, result.Summary, result.Reconnects, err)
	if result.Doubt != perf.NoDoubt {
		summary.note("The numbering has gaps, which need not be a loss: %s.", perfDoubts[result.Doubt])
	}
	if result.Foreign > 0 {
		summary.note("%s did not come from `varve perf produce`, and counted only for the rate.", units.Counted(result.Foreign, "message"))
	}
	if result.Early > 0 {
		summary.note("%s came before being sent, so the producer's clock is ahead of this one, and latencies are too low.", units.Counted(result.Early, "message"))
	}
	if result.Unchecked > 0 {
		summary.note("%s went unchecked, as there were too many producers, keys or gaps to follow.", units.Counted(result.Unchecked, "message"))
	}
	if report.asJSON {
		report.printJSON(struct {
			perfSummary
			Received   int64  `json:"received"`
			Missing    *int64 `json:"missing"`
			Repeated   int64  `json:"repeated"`
			OutOfOrder *int64 `json:"outOfOrder"`
			Foreign    int64  `json:"foreign"`
			Unchecked  int64  `json:"unchecked"`
		}{summary, result.Received, result.Missing, result.Repeated, result.OutOfOrder, result.Foreign, result.Unchecked})
		return
	}
	counts := fmt.Sprintf("whole run\t%d received", result.Received)
	if result.Received > result.Foreign {
		counts += fmt.Sprintf(", %s, %d repeated, %s",
			judged(result.Missing, "missing", "loss not judged"), result.Repeated, judged(result.OutOfOrder, "out of order", "order not judged"))
	}
	report.summary(summary, "end to end", counts)
}

func judged(count *int64, what, otherwise string) string {
	if count == nil {
		return otherwise
	}
	return fmt.Sprintf("%d %s", *count, what)
}
