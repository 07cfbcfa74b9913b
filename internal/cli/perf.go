package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/perf"
	"github.com/varve-io/varve/internal/units"
)

const (
	// maxPerfClients bounds a run's producers, or its consumers.
	maxPerfClients = 10_000
	maxPerfQueue   = 1_000_000
	maxPerfTime    = 365 * 24 * time.Hour
)

func newPerf() *cobra.Command {
	return newGroup("perf", "Measure the rate and latency of a cluster, Varve's or Apache Pulsar's", newPerfProduce(), newPerfConsume())
}

// perfFlags are those that `perf produce` and `perf consume` share.
type perfFlags struct {
	server              *pulsarFlags
	span                perf.Span
	topics, connections int64
}

// addPerfFlags has check called before the command runs, so that what it refuses is misuse.
func addPerfFlags(command *cobra.Command, duration time.Duration, check func(span perf.Span, topics []string) error) *perfFlags {
	f := &perfFlags{span: perf.Span{WarmUp: 2 * time.Second, Duration: duration, Interval: time.Second}, topics: 1, connections: 1}
	flags := command.Flags()
	flags.SortFlags = false
	flags.VarP(flagvalue.Duration(&f.span.Duration, 0), "duration", "d", "measure for this long after the warm-up; 0, the default with --count, is no limit")
	flags.VarP(flagvalue.Count(&f.span.Count, 1), "count", "n", "stop after this many messages, the warm-up's included; a consumer counts them for each subscription")
	flags.Var(flagvalue.Duration(&f.span.WarmUp, 0), "warm-up", "leave this much of the start out of the summary; with --count the default is 0")
	flags.Var(flagvalue.CountUpTo(&f.topics, 1, maxPerfClients), "topics", "use this many topics; several are named TOPIC-0, TOPIC-1 and so on")
	flags.Var(flagvalue.CountUpTo(&f.connections, 1, 1000), "connections", "spread over this many connections to each broker")
	flags.Var(flagvalue.Duration(&f.span.Interval, 100*time.Millisecond), "report-every", "print a line this often")
	addOutputFlag(command, "text, or json for an object on each line")
	command.PreRunE = func(_ *cobra.Command, args []string) error {
		if f.span.Count > 0 && !flags.Changed("duration") {
			f.span.Duration = 0
		}
		if f.span.Count > 0 && !flags.Changed("warm-up") {
			f.span.WarmUp = 0
		}
		if max(f.span.Duration, f.span.WarmUp) > maxPerfTime {
			return errors.New("--duration and --warm-up can be at most 365d; --duration 0 is no limit")
		}
		topics, err := perfTopics(checkedTopic(args[0]), f.topics)
		if err != nil {
			return err
		}
		return check(f.span, topics)
	}
	f.server = addPulsarFlags(command)
	return f
}

func perfTopics(topic names.Topic, count int64) ([]string, error) {
	if count == 1 {
		return []string{topic.String()}, nil
	}
	topics := make([]string, count)
	for i := range topics {
		topics[i] = fmt.Sprintf("%v-%d", topic, i)
	}
	return topics, isTopic(topics[count-1])
}

// refuseWith names the first of some flags that was given, since another leaves it no meaning.
func refuseWith(flags *pflag.FlagSet, other, reason string, meaningless ...string) error {
	for _, name := range meaningless {
		if flags.Changed(name) {
			return fmt.Errorf("--%s does not go with --%s, which %s", name, other, reason)
		}
	}
	return nil
}

func describePerfTopics(topics []string) string {
	if len(topics) == 1 {
		return topics[0]
	}
	return fmt.Sprintf("%d topics, %s and on", len(topics), topics[0])
}

func describeSpan(span perf.Span) string {
	var ends []string
	if span.Duration > 0 {
		ends = append(ends, span.Duration.String())
	}
	if span.Count > 0 {
		ends = append(ends, units.Counted(span.Count, "message"))
	}
	text := "for " + strings.Join(ends, " or ")
	if len(ends) == 0 {
		text = "until Ctrl-C"
	}
	if span.WarmUp > 0 {
		text += fmt.Sprintf(", with %v of warm-up first", span.WarmUp)
	}
	return text
}
