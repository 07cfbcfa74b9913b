package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/units"
)

const repairPath = "/varve/repair"

func newRepair() *cobra.Command {
	return newGroup("repair", "See what lacks copies or is lost, and decide what to give up", newRepairStatus(), newRepairAcceptLoss(), newRepairRelease())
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

	whole json.RawMessage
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

func (a admin) repairStatus() (repairStatus, error) {
	var status verbatim[repairStatus]
	err := a.get(repairPath, &status)
	status.part.whole = status.whole
	return status.part, err
}

func (s repairStatus) after(done answer) answer {
	return done.followedBy(align(s.describe())).with("repair", s.whole)
}

func newRepairStatus() *cobra.Command {
	return adminCommand(&cobra.Command{
		Use:     "status",
		Short:   "Compare every ledger with what the bookies hold",
		Long:    "Compare every ledger with what the bookies hold. It exits with 1 if any entry has no copy on a bookie that answers.",
		Example: "  varve repair status",
		Args:    cobra.NoArgs,
	}, func(server admin, _ []string) (answer, error) {
		defer server.showWaiting()()
		status, err := server.repairStatus()
		if err != nil {
			return answer{}, err
		}
		return answer{align(status.describe()), status.whole}, status.errLoss()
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
		text.WriteString("\nWritten after etcd's backup was made, so in no topic. Bookies keep this until `varve repair release`:\n" + s.describeForgotten())
	}
	if s.AwaitsRelease {
		text.WriteString("\nNothing from before etcd was restored is trimmed until `varve repair release`.\n")
	}
	if s.Unlisted > 0 {
		fmt.Fprintf(&text, "\n%s left out.\n", units.Counted(s.Unlisted, "more ledger"))
	}
	return text.String()
}

func (s repairStatus) describeForgotten() string {
	text := "TOPIC\tLEDGERS\tENTRIES\tSIZE\n"
	for _, f := range s.Forgotten {
		text += fmt.Sprintf("%s\t%d\t%d\t%s\n", printable(cmp.Or(f.Topic, "(subscriptions' state)")), f.Ledgers, f.Entries, units.Roughly(float64(f.Bytes)))
	}
	return text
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

func newRepairAcceptLoss() *cobra.Command {
	var all bool
	command := &cobra.Command{
		Use:   "accept-loss TOPIC | --all",
		Short: "Let a topic go on without the entries that no bookie has",
		Long: `Let a topic go on without the entries that no bookie has, as "varve repair status" lists them. Consumers
pass over them. This cannot be undone, even if a bookie with those entries comes back.`,
		Example: "  varve repair accept-loss orders --dry-run",
		Args:    mayTake(isTopic),
		PreRunE: argumentOr(&all, "name a topic, or give --all"),
	}
	command.Flags().BoolVar(&all, "all", false, "for every topic that has lost any")
	return destructiveCommand(command, func(server admin, args []string) (answer, error) {
		losses, err := server.lossesOf(args)
		summary, entries := "Gives up nothing, since no entry is lost.", int64(0)
		for _, loss := range losses {
			entries += loss.part.Entries
			summary = fmt.Sprintf("Gives up %s of %s, for good.", units.Counted(entries, "entry"), units.Counted(len(losses), "ledger"))
		}
		return forecast("accepting the loss", summary).followedBy(describeExtents("\n", losses)).with("losses", orNothing(losses)), err
	}, func(server admin, args []string) (answer, error) {
		losses, err := server.lossesOf(args)
		if err != nil {
			return answer{}, err
		}
		var given []verbatim[extent]
		for i, done := 0, map[string]bool{}; i < len(losses) && err == nil; i++ {
			if topic := losses[i].part.Topic; !done[topic] {
				var gaps []verbatim[extent]
				err = server.call(http.MethodPost, repairPath+"/accept-loss/"+escapedTopic(checkedTopic(topic)), "", &gaps)
				given, done[topic] = append(given, gaps...), true
			}
		}
		if len(given) > 0 {
			return answer{describeExtents("Given up:\n", given), fields{"givenUp": given}}, err
		} else if err != nil {
			return answer{}, err
		}
		return said("No entry was given up.").with("givenUp", orNothing(given)), nil
	})
}

func describeExtents(heading string, extents []verbatim[extent]) string {
	if len(extents) == 0 {
		return ""
	}
	text := heading + extentColumns + "\n"
	for _, e := range extents {
		text += e.part.describe() + "\n"
	}
	return align(text)
}

// lossesOf gives those of any topic, or of the one named and its partitions.
func (a admin) lossesOf(named []string) ([]verbatim[extent], error) {
	var status struct{ Losses []verbatim[extent] }
	err := a.get(repairPath, &status)
	losses := slices.DeleteFunc(status.Losses, func(loss verbatim[extent]) bool {
		topic, err := names.ParseTopic(loss.part.Topic)
		parent, _, isPartition := topic.Partition()
		return err != nil || len(named) > 0 && checkedTopic(named[0]) != topic && (!isPartition || checkedTopic(named[0]) != parent)
	})
	if err == nil && len(losses) == 0 && len(named) > 0 {
		_, err = a.partitions(checkedTopic(named[0])) // A misspelt topic has no losses either.
	}
	return losses, err
}

func newRepairRelease() *cobra.Command {
	return destructiveCommand(&cobra.Command{
		Use:   "release",
		Short: "After a restore of etcd, let what it does not know or want be deleted",
		Long: `After a restore of etcd, let bookies delete the ledgers that it does not know, and topics be trimmed
by the subscriptions and policies that it has. Until then, restoring a newer backup brings everything back.`,
		Example: "  varve repair release --dry-run",
		Args:    cobra.NoArgs,
	}, func(server admin, _ []string) (answer, error) {
		status, err := server.repairStatus()
		return status.foreseeRelease(), err
	}, func(server admin, _ []string) (answer, error) {
		return server.change(http.MethodPost, repairPath+"/release", "", "Bookies will delete the ledgers that etcd does not know, and topics are trimmed again.")
	})
}

func (s repairStatus) foreseeRelease() answer {
	var ledgers, bytes int64
	for _, f := range s.Forgotten {
		ledgers, bytes = ledgers+f.Ledgers, bytes+f.Bytes
	}
	var summary []string
	table := ""
	if ledgers > 0 {
		summary = append(summary, fmt.Sprintf("Deletes %s (%s) that etcd does not know, for good.", units.Counted(ledgers, "ledger"), units.Roughly(float64(bytes))))
		table = "\n" + align(s.describeForgotten())
	}
	if s.Unlisted > 0 {
		summary = append(summary, fmt.Sprintf("May delete some of %s, which were too many to list.", units.Counted(s.Unlisted, "more ledger")))
	}
	if s.AwaitsRelease {
		summary = append(summary, "Lets topics be trimmed by the subscriptions and policies that etcd has. A newer backup cannot bring back what that takes.")
	}
	if len(summary) == 0 {
		summary = append(summary, "Deletes nothing, since nothing is being held.")
	}
	return forecast("the release", summary...).followedBy(table).with("deletedLedgers", ledgers).with("deletedBytes", bytes)
}
