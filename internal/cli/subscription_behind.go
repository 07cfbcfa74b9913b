package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/units"
)

const behindPath = "/varve/behind"

// laggards are the subscriptions that are furthest behind.
type laggards struct {
	Subscriptions []struct {
		Topic, Subscription, Reason       string
		BacklogMessages, BacklogAgeMillis int64
		Consumers                         int
	}
	Problems []string
}

func newSubscriptionBehind() *cobra.Command {
	command := &cobra.Command{
		Use:   "behind",
		Short: "List the subscriptions that are furthest behind, and why",
		Long: `List the 50 subscriptions with the most messages in their backlogs, of the 100 topics with
the largest that you may look at. A backlog that is less than 5 s old is left out.
It warns of any broker or topic that could not be counted.`,
		Example: "  varve subscription behind\n  varve subscription behind -o json | jq .subscriptions",
		Args:    cobra.NoArgs,
	}
	return adminCommand(command, func(server admin, _ []string) (answer, error) {
		var behind verbatim[laggards]
		stop := server.showWaiting()
		err := server.get(behindPath, &behind)
		if stop(); err != nil {
			return answer{}, err
		}
		for _, problem := range behind.part.Problems {
			command.PrintErrln("varve: warning:", printable(problem))
		}
		return answer{behind.part.describe(), behind}, nil
	})
}

func (l laggards) describe() string {
	if len(l.Subscriptions) == 0 && len(l.Problems) > 0 {
		return "No subscription that could be counted is behind.\n"
	} else if len(l.Subscriptions) == 0 {
		return "No subscription is behind.\n"
	}
	var text strings.Builder
	text.WriteString("TOPIC\tSUBSCRIPTION\tBACKLOG\tOLDEST\tCONSUMERS\tNOT MOVING BECAUSE\n")
	for _, s := range l.Subscriptions {
		fmt.Fprintf(&text, "%s\t%s\t%s\t%s\t%d\t%s\n", printable(s.Topic), printable(s.Subscription), units.Counted(s.BacklogMessages, "message"),
			units.Age(time.Duration(s.BacklogAgeMillis)*time.Millisecond), s.Consumers, printable(cmp.Or(s.Reason, "-")))
	}
	return align(text.String())
}
