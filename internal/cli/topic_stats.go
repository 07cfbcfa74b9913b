package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/units"
)

type topicStats struct {
	MsgRateIn, MsgRateOut, MsgThroughputIn, MsgThroughputOut          float64
	StorageSize, BacklogSize, OffloadedStorageSize, BookieStorageSize float64
	OverQuotaReason, OffloadProblem, CompactionProblem                string
	CompactedSize, UncompactedSize                                    float64
	OngoingTxnCount                                                   int
	Terminated                                                        bool
	Metadata                                                          struct{ Partitions int }
	Publishers                                                        []publisherStats
	Subscriptions                                                     map[string]subscriptionStats
	Replication                                                       map[string]replicatorStats
}

type publisherStats struct {
	ProducerName, AppID, Address, AccessMode string
	MsgRateIn                                float64
}

type subscriptionStats struct {
	Type, StalledReason                               string
	BacklogAgeMillis                                  *int64
	BacklogSize, MsgDelayed                           int64
	IsDurable, IsReplicated                           bool
	MsgBacklog, MsgBacklogInMessages, UnackedMessages int64
	Consumers                                         []struct {
		ConsumerName, AppID, Address      string
		AvailablePermits, UnackedMessages int64
		MsgRateOut                        float64
	}
}

func statsPath(topic names.Topic, partitions int) string {
	if partitions > 0 {
		return topicPath(topic) + "/partitioned-stats"
	}
	return topicPath(topic) + "/stats"
}

// stats takes a topic of either shape.
func (a admin) stats(topic names.Topic, perPartition bool, reply any) error {
	partitions, err := a.partitions(topic)
	if err != nil {
		return err
	}
	return a.get(fmt.Sprint(statsPath(topic, partitions), "?perPartition=", perPartition), reply)
}

func newTopicStats() *cobra.Command {
	command := &cobra.Command{
		Use:     "stats TOPIC",
		Short:   "Show a topic's traffic, clients and backlogs, and why a subscription is not moving",
		Example: "  varve topic stats orders\n  varve topic stats orders -o json | jq .storageSize",
		Args:    takes(isTopic),
	}
	return adminCommand(command, func(server admin, args []string) (answer, error) {
		topic := checkedTopic(args[0])
		var stats verbatim[topicStats]
		if err := server.stats(topic, wantsJSON(command), &stats); err != nil {
			return answer{}, err
		}
		return answer{stats.part.describe(topic), stats}, nil
	})
}

func (s topicStats) describe(topic names.Topic) string {
	var text strings.Builder
	text.WriteString(topic.String())
	if s.Metadata.Partitions > 0 {
		text.WriteString(", " + units.Counted(s.Metadata.Partitions, "partition"))
	}
	if s.Terminated {
		text.WriteString(", terminated")
	}
	fmt.Fprintf(&text, "\nStored\t%s, of which backlog %s\n", units.Roughly(s.StorageSize), units.Roughly(s.BacklogSize))
	if s.OffloadedStorageSize > 0 {
		fmt.Fprintf(&text, "Tiers\t%s offloaded, %s on bookies\n", units.Roughly(s.OffloadedStorageSize), units.Roughly(s.BookieStorageSize))
	}
	if s.OffloadProblem != "" {
		fmt.Fprintf(&text, "Not offloading\t%s\n", printable(s.OffloadProblem))
	}
	if s.CompactedSize > 0 {
		fmt.Fprintf(&text, "Compacted\tto %s, and %s has yet to be\n", units.Roughly(s.CompactedSize), units.Roughly(s.UncompactedSize))
	}
	if s.CompactionProblem != "" {
		fmt.Fprintf(&text, "Not compacting\t%s\n", printable(s.CompactionProblem))
	}
	if s.OngoingTxnCount > 0 {
		fmt.Fprintf(&text, "Transactions\t%d open\n", s.OngoingTxnCount)
	}
	fmt.Fprintf(&text, "In\t%.1f msg/s, %s/s\n", s.MsgRateIn, units.Roughly(s.MsgThroughputIn))
	fmt.Fprintf(&text, "Out\t%.1f msg/s, %s/s\n", s.MsgRateOut, units.Roughly(s.MsgThroughputOut))
	if s.OverQuotaReason != "" {
		fmt.Fprintf(&text, "Over quota\t%s\n", printable(s.OverQuotaReason))
	}
	if len(s.Publishers) > 0 {
		text.WriteString("\nPRODUCER\tROLE\tADDRESS\tACCESS\tMSG/S\n")
	}
	for _, p := range s.Publishers {
		fmt.Fprintf(&text, "%s\t%s\t%s\t%s\t%.1f\n", printable(p.ProducerName), printable(cmp.Or(p.AppID, "-")), p.Address, p.AccessMode, p.MsgRateIn)
	}
	text.WriteString("\n" + s.describeSubscriptions())
	header := "\nCONSUMER\tSUBSCRIPTION\tROLE\tADDRESS\tPERMITS\tUNACKED\tMSG/S\n"
	for _, name := range slices.Sorted(maps.Keys(s.Subscriptions)) {
		for _, c := range s.Subscriptions[name].Consumers {
			fmt.Fprintf(&text, "%s%s\t%s\t%s\t%s\t%d\t%d\t%.1f\n", header, printable(c.ConsumerName), printable(name),
				printable(cmp.Or(c.AppID, "-")), c.Address, c.AvailablePermits, c.UnackedMessages, c.MsgRateOut)
			header = ""
		}
	}
	if links := s.links(); len(links) > 0 {
		text.WriteString("\n" + describeLinks(links))
	}
	return align(text.String())
}

// describeSubscriptions separates columns by tabs.
func (s topicStats) describeSubscriptions() string {
	if len(s.Subscriptions) == 0 {
		return "It has no subscriptions.\n"
	}
	var text strings.Builder
	// Not every server tells the age.
	withAges, ageColumn := false, ""
	for _, sub := range s.Subscriptions {
		if sub.BacklogAgeMillis != nil {
			withAges, ageColumn = true, "OLDEST\t"
		}
	}
	text.WriteString("SUBSCRIPTION\tTYPE\tCONSUMERS\tBACKLOG\tUNACKED\t" + ageColumn + "NOT MOVING BECAUSE\n")
	for _, name := range slices.Sorted(maps.Keys(s.Subscriptions)) {
		sub := s.Subscriptions[name]
		kind, backlog := cmp.Or(sub.Type, "-"), units.Counted(sub.MsgBacklogInMessages, "message")
		if !sub.IsDurable {
			kind = "reader"
		} else if sub.IsReplicated {
			kind = strings.TrimPrefix(kind+", replicated", "-, ")
		}
		if sub.MsgBacklog != sub.MsgBacklogInMessages {
			backlog += " in " + units.Counted(sub.MsgBacklog, "entry")
		}
		fmt.Fprintf(&text, "%s\t%s\t%d\t%s\t%d\t", printable(name), kind, len(sub.Consumers), backlog, sub.UnackedMessages)
		if withAges {
			text.WriteString(sub.age() + "\t")
		}
		text.WriteString(printable(cmp.Or(sub.StalledReason, "-")) + "\n")
	}
	return text.String()
}

func (s subscriptionStats) age() string {
	if s.BacklogAgeMillis == nil || s.MsgBacklog == 0 {
		return "-"
	}
	return units.Age(time.Duration(*s.BacklogAgeMillis) * time.Millisecond)
}
