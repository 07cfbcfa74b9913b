package cli

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/cli/position"
	"github.com/varve-io/varve/internal/queuewire"
	"github.com/varve-io/varve/internal/units"
)

func newTopicFind() *cobra.Command {
	var (
		search queuewire.Search
		limit  = int64(20)
	)
	command := &cobra.Command{
		Use:   "find TOPIC",
		Short: "Find messages by key, property or time, and show what has become of each",
		Long: `Find messages by key, property or time, on bookies and in object storage, and show
each subscription's state for them: waiting, delayed, held, moving or done.

There is no index. The broker reads the topic from --since to --until, so give
those for a large one. Ctrl-C cancels the search. -o json prints an object on each line.`,
		Example: "  varve topic find orders --key eu.fr.paid --property customer=1042 --since 2h",
		Args:    takes(isTopic),
	}
	command.Flags().VarP(flagvalue.Func("key", func(key string) error { search.Key = &key; return nil }), "key", "k", "with exactly this key")
	command.Flags().VarP(flagvalue.Each("name=value", func(text string) error {
		c, err := queuewire.ParseCondition(text)
		search.Conditions = append(search.Conditions, c)
		return err
	}), "property", "p", "with this property; a bare name takes any value, and it may be repeated")
	command.Flags().Var(timeValue(&search.Since, position.ParsePast), "since", "stored from this time on (2026-01-31T09:00:00Z), or so long ago (15m)")
	command.Flags().Var(timeValue(&search.Until, position.ParsePast), "until", "stored before this")
	command.Flags().VarP(flagvalue.Count(&limit, 0), "count", "n", "stop after so many; 0 for all")
	return adminCommand(command, func(server admin, args []string) (answer, error) {
		var found, sealed int64
		more := false
		err := server.follow(http.MethodGet, topicPath(checkedTopic(args[0]))+"/find", search.Query(), limit, func(page queuewire.Page) error {
			found, sealed, more = found+int64(len(page.Found)), sealed+page.Sealed, page.Next != ""
			for _, f := range page.Found {
				if err := printFound(command, f); err != nil {
					return err
				}
			}
			return nil
		})
		summary := "Found " + units.Counted(found, "message") + "."
		switch {
		case server.ctx.Err() != nil:
			return answer{}, fmt.Errorf("the search was cancelled after %s", units.Counted(found, "message"))
		case err != nil:
			return answer{}, err
		case more:
			summary += " There may be more; --count 0 finds all."
		}
		if sealed > 0 {
			summary += fmt.Sprintf(" Encrypted batches cannot be searched, and it has %d.", sealed)
		}
		_, _ = fmt.Fprintln(command.ErrOrStderr(), summary)
		return answer{}, nil
	})
}

func printFound(command *cobra.Command, f queuewire.Found) error {
	if wantsJSON(command) {
		return writeJSON(command.OutOrStdout(), f, "")
	}
	return answer{text: describeFound(f)}.print(command.OutOrStdout(), false)
}

func describeFound(f queuewire.Found) string {
	about := []string{fmt.Sprintf("%d:%d", f.Ledger, f.Entry), inUTC(f.StoredMillis)}
	if f.Partition >= 0 {
		about = append([]string{fmt.Sprint("partition ", f.Partition)}, about...)
	}
	if f.BatchSize > 1 {
		about = append(about, fmt.Sprintf("%d of %d", f.Index+1, f.BatchSize))
	}
	if f.Opaque {
		f.Payload = []byte("(encrypted, or in chunks)")
	} else if f.PayloadBytes > int64(len(f.Payload)) {
		f.Payload = fmt.Appendf(f.Payload, "... (%s in all)", units.Roughly(float64(f.PayloadBytes)))
	}
	var states strings.Builder
	for _, s := range f.Standings {
		state := printable(s.State)
		if s.State == "held" {
			state += " by " + printable(fmt.Sprintf("%q", s.Consumer))
		} else if s.UntilMillis != 0 {
			state += " until " + inUTC(s.UntilMillis)
		}
		if s.Failures > 0 {
			state += fmt.Sprintf(", after %s", units.Counted(int64(s.Failures), "failure"))
		}
		fmt.Fprintf(&states, "    %s\t%s\n", printable(s.Subscription), state)
	}
	return describeMessage(about, f.Key, f.Properties, f.Payload) + align(states.String())
}
