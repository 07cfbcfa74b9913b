package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/units"
)

func newRepair() *cobra.Command {
	return newGroup("repair", "See what lacks copies or is lost, and decide what to give up", newRepairStatus(), newAcceptLoss(), newRepairRelease())
}

type repairStatus struct {
	Ledgers, UnderReplicated, Unlisted int
	BytesToCopy, UnevenBytes           int64
	Rebalancing, AwaitsRelease         bool
	Bookies                            []repairedBookie
	Losses, Gaps                       []extent
	Forgotten                          []struct {
		Topic                   string
		Ledgers, Entries, Bytes int64
	}
}

type repairedBookie struct {
	ID, Address, Waiting                   string
	Answers, Leaving, Retired              bool
	Ledgers                                int
	HeldBytes, BytesToMove, ScrubBytesLeft int64
}

// extent is a loss or a gap.
type extent struct {
	Topic                      string
	Ledger, Entries            int64
	State, EndUnknown, Deleted bool
	Spans                      []struct{ First, End int64 }
	Causes                     []string
	At                         time.Time
}

func (e extent) describe() string {
	var parts []string
	listed := int64(0)
	for _, span := range e.Spans {
		if listed += span.End - span.First; span.End == span.First+1 {
			parts = append(parts, fmt.Sprint(span.First))
		} else {
			parts = append(parts, fmt.Sprintf("%d-%d", span.First, span.End-1))
		}
	}
	if listed < e.Entries {
		parts = append(parts, fmt.Sprintf("%d more", e.Entries-listed))
	}
	if e.EndUnknown {
		parts = append(parts, "any at its end")
	}
	holds := "messages"
	if e.State {
		holds = "subscriptions"
	}
	return fmt.Sprintf("%s\t%d\t%s\t%s", printable(e.Topic), e.Ledger, holds, strings.Join(parts, ", "))
}

const extentColumns = "TOPIC\tLEDGER\tHOLDS\tENTRIES"

func (a admin) repairStatus() (status repairStatus, err error) {
	err = a.get("/varve/repair", &status)
	return status, err
}

func newRepairStatus() *cobra.Command {
	return adminCommand(&cobra.Command{
		Use:   "status",
		Short: "Compare every ledger with what the bookies hold",
		Long:  "Compare every ledger with what the bookies hold. It exits with 1 if any entry has no copy on a bookie that answers.",
		Args:  cobra.NoArgs,
	}, func(server admin, _ []string) (string, error) {
		status, err := server.repairStatus()
		if err != nil {
			return "", err
		}
		return align(status.describe()), status.errLoss()
	})
}

func (s repairStatus) errLoss() error {
	if len(s.Losses) == 0 {
		return nil
	}
	return fmt.Errorf("%s cannot be repaired; bring the bookies or files back, or go on without them: `varve repair accept-loss TOPIC`", units.Counted(len(s.Losses), "ledger"))
}

func (s repairStatus) describe() string {
	var text strings.Builder
	if s.UnderReplicated+len(s.Losses) == 0 {
		fmt.Fprintf(&text, "Ledgers: %d, all at full strength.\n", s.Ledgers)
	} else {
		fmt.Fprintf(&text, "Ledgers: %d. Short of copies: %d, with %s to copy.\n", s.Ledgers, s.UnderReplicated, units.Roughly(float64(s.BytesToCopy)))
	}
	if len(s.Bookies) > 1 {
		text.WriteString("\nBOOKIE\tID\tSTATE\tLEDGERS\tHOLDS\n")
		for _, b := range s.Bookies {
			fmt.Fprintf(&text, "%s\t%s\t%s\t%d\t%s\n", b.Address, b.ID, b.state(), b.Ledgers, units.Roughly(float64(b.HeldBytes)))
		}
	}
	text.WriteString(s.describeLosses())
	if len(s.Gaps) > 0 {
		text.WriteString("\nGaps that topics go on without:\n" + extentColumns + "\tWHY\n")
	}
	for _, gap := range s.Gaps {
		why := "given up at " + gap.At.Format(time.RFC3339)
		if gap.Deleted {
			why = "deleted after etcd's backup was made"
		}
		fmt.Fprintf(&text, "%s\t%s\n", gap.describe(), why)
	}
	if len(s.Forgotten) > 0 {
		text.WriteString("\nWritten after etcd's backup was made, so in no topic. Bookies keep this until `varve repair release`:\nTOPIC\tLEDGERS\tENTRIES\tSIZE\n")
	}
	for _, f := range s.Forgotten {
		fmt.Fprintf(&text, "%s\t%d\t%d\t%s\n", printable(cmp.Or(f.Topic, "(subscriptions' state)")), f.Ledgers, f.Entries, units.Roughly(float64(f.Bytes)))
	}
	if s.AwaitsRelease {
		text.WriteString("\nNothing from before etcd was restored is trimmed until `varve repair release`.\n")
	}
	if s.Unlisted > 0 {
		fmt.Fprintf(&text, "\n%s left out.\n", units.Counted(s.Unlisted, "more ledger"))
	}
	return text.String()
}

func (s repairStatus) describeLosses() (text string) {
	for i, loss := range s.Losses {
		if i == 0 {
			text = "\nNo bookie that answers has these:\n" + extentColumns + "\tCAUSE\n"
		}
		text += loss.describe() + "\t" + printable(strings.Join(loss.Causes, "; ")) + "\n"
	}
	return text
}

func (b repairedBookie) state() string {
	switch {
	case b.Retired:
		return "retired"
	case !b.Answers && !b.Leaving:
		return "down"
	case b.Waiting != "":
		return "leaving, but " + printable(b.Waiting)
	case b.Leaving:
		return "leaving"
	case b.ScrubBytesLeft > 0:
		return "scrubbing"
	}
	return "up"
}

func newAcceptLoss() *cobra.Command {
	var all bool
	command := adminCommand(&cobra.Command{
		Use:   "accept-loss TOPIC | --all",
		Short: "Let a topic go on without the entries that no bookie has",
		Long: `Let a topic go on without the entries that no bookie has, as "varve repair status" lists them. Consumers
pass over them. This cannot be undone, even if a bookie with those entries comes back.`,
		Example: "  varve repair accept-loss orders",
		Args:    cobra.MaximumNArgs(1),
		PreRunE: func(command *cobra.Command, args []string) error {
			if all == (len(args) > 0) {
				return errors.New("name a topic, or give --all")
			}
			if all {
				return nil
			}
			return oneTopic(command, args)
		},
	}, func(server admin, args []string) (string, error) {
		status, err := server.repairStatus()
		if err != nil {
			return "", err
		}
		topics := status.lossy(args)
		if len(topics) == 0 && !all {
			if _, err := server.partitions(checkedTopic(args[0])); err != nil {
				return "", err
			}
		}
		text := ""
		for i := 0; i < len(topics) && err == nil; i++ {
			var gaps []extent
			err = server.call(http.MethodPost, "/varve/repair/accept-loss/"+escapedTopic(topics[i]), "", &gaps)
			for _, gap := range gaps {
				text += gap.describe() + "\n"
			}
		}
		if text != "" {
			text = "Given up:\n" + extentColumns + "\n" + text
		} else if err == nil {
			text = "No entry was given up.\n"
		}
		return align(text), err
	})
	command.Flags().BoolVar(&all, "all", false, "for every topic that has lost any")
	return command
}

// lossy is the topics with losses: any, or the one named and its partitions.
func (s repairStatus) lossy(named []string) (topics []names.Topic) {
	for _, loss := range s.Losses {
		topic, err := names.ParseTopic(loss.Topic)
		parent, _, isPartition := topic.Partition()
		if err == nil && !slices.Contains(topics, topic) && (len(named) == 0 || checkedTopic(named[0]) == topic || isPartition && checkedTopic(named[0]) == parent) {
			topics = append(topics, topic)
		}
	}
	return topics
}

func newRepairRelease() *cobra.Command {
	return adminCommand(&cobra.Command{
		Use:   "release",
		Short: "After a restore of etcd, let what it does not know or want be deleted",
		Long: `After a restore of etcd, let bookies delete the ledgers that it does not know, and topics be trimmed
by the subscriptions and policies that it has. Until then, restoring a newer backup brings everything back.`,
		Args: cobra.NoArgs,
	}, func(server admin, _ []string) (string, error) {
		return server.change(http.MethodPost, "/varve/repair/release", "", "Bookies will delete the ledgers that etcd does not know, and topics are trimmed again.")
	})
}
