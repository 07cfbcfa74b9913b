package cli

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/queuewire"
	"github.com/varve-io/varve/internal/units"
)

// follow makes a scan's calls, and shows its progress if it takes more than one for a partition.
func (a admin) follow(method, path string, query url.Values, limit int64, errOut io.Writer, each func(queuewire.Page) error) error {
	var bar *progress
	endBar := func() {
		if bar != nil {
			bar.erase()
		}
	}
	defer endBar()
	partition := uint32(0)
	return queuewire.Follow(query, limit, func(query url.Values) (page queuewire.Page, err error) {
		return page, a.call(method, path+"?"+query.Encode(), "", &page)
	}, func(page queuewire.Page) error {
		if endBar(); page.Partition != partition {
			bar, partition = nil, page.Partition
		}
		if bar == nil && page.LeftBytes > 0 {
			if bar = newProgress(errOut, page.ScannedBytes+page.LeftBytes); page.Partitions > 1 {
				bar.label = fmt.Sprintf("partition %d of %d  ", page.Partition+1, page.Partitions)
			}
			bar.began = bar.began.Add(-time.Second) // That is about what the first page took.
		}
		err := each(page)
		if bar != nil {
			bar.show(page.LeftBytes)
		}
		return err
	})
}

func timeValue(target *time.Time) value[time.Time] {
	return value[time.Time]{target, "when", func(text string) (time.Time, error) {
		at, err := parseOrigin(text)
		if err != nil || at.time.IsZero() {
			err = fmt.Errorf("%q is not a time like 2026-01-31T09:00:00Z, or how long ago, like 15m", text)
		}
		return at.time, err
	}, func(time.Time) string { return "" }}
}

func newTopicFind() *cobra.Command {
	var (
		search  queuewire.Search
		limit   = int64(20)
		asLines bool
	)
	command := &cobra.Command{
		Use:   "find TOPIC",
		Short: "Find messages by key, property or time, and show what has become of each",
		Long: `Find messages by key, property or time, on bookies and in object storage, and show
each subscription's state for them: waiting, delayed, held, moving or done.

There is no index. The broker reads the topic from --since to --until, so give
those for a large one. Ctrl-C cancels the search.`,
		Example: "  varve topic find orders --key eu.fr.paid --property customer=1042 --since 2h",
		Args:    oneTopic,
	}
	command.Flags().Var(eachValue("key", func(key string) error { search.Key = &key; return nil }), "key", "with exactly this key")
	command.Flags().Var(eachValue("name=value", func(text string) error {
		c, err := queuewire.ParseCondition(text)
		search.Conditions = append(search.Conditions, c)
		return err
	}), "property", "with this property; a bare name takes any value, and it may be repeated")
	command.Flags().Var(timeValue(&search.Since), "since", "stored from this time on (2026-01-31T09:00:00Z), or so long ago (15m)")
	command.Flags().Var(timeValue(&search.Until), "until", "stored before this")
	command.Flags().VarP(countValue(&limit, 0), "count", "n", "stop after so many; 0 for all")
	command.Flags().BoolVar(&asLines, "json", false, "print each as a line of JSON")
	return adminCommand(command, func(server admin, args []string) (string, error) {
		var found, sealed int64
		more := false
		err := server.follow(http.MethodGet, topicPath(checkedTopic(args[0]))+"/find", search.Query(), limit, command.ErrOrStderr(), func(page queuewire.Page) error {
			found, sealed, more = found+int64(len(page.Found)), sealed+page.Sealed, page.Next != ""
			for _, f := range page.Found {
				text := describeFound(f)
				if asLines {
					text = asJSON(f) + "\n"
				}
				if _, err := io.WriteString(command.OutOrStdout(), text); err != nil {
					return err
				}
			}
			return nil
		})
		summary := "Found " + units.Counted(found, "message") + "."
		switch {
		case server.ctx.Err() != nil:
			return "", fmt.Errorf("the search was cancelled after %s", units.Counted(found, "message"))
		case err != nil:
			return "", err
		case more:
			summary += " There may be more; --count 0 finds all."
		}
		if sealed > 0 {
			summary += fmt.Sprintf(" Encrypted batches cannot be searched, and it has %d.", sealed)
		}
		_, _ = fmt.Fprintln(command.ErrOrStderr(), summary)
		return "", nil
	})
}

func describeFound(f queuewire.Found) string {
	stamp := func(millis int64) string { return time.UnixMilli(millis).UTC().Format("2006-01-02T15:04:05.000Z") }
	about := []string{fmt.Sprintf("%d:%d", f.Ledger, f.Entry), stamp(f.StoredMillis)}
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
			state += " until " + stamp(s.UntilMillis)
		}
		if s.Failures > 0 {
			state += fmt.Sprintf(", after %s", units.Counted(int64(s.Failures), "failure"))
		}
		fmt.Fprintf(&states, "    %s\t%s\n", printable(s.Subscription), state)
	}
	return describeMessage(about, f.Key, f.Properties, f.Payload) + align(states.String())
}

func newSubscriptionRedrive() *cobra.Command {
	var (
		deadLetter, from string
		limit            int64
	)
	command := &cobra.Command{
		Use:   "redrive TOPIC SUBSCRIPTION",
		Short: "Return a subscription's dead letters to it, and to no other",
		Long: `Return the dead letters that a subscription gave up on to that subscription, and to
no other. Each leaves the dead-letter topic's backlog, and starts with no failures.
Those of other subscriptions stay. It is safe to cancel it, and to run it again.`,
		Example: "  varve subscription redrive orders billing",
	}
	command.Flags().Var(textValue(&deadLetter, "topic", isTopic), "dead-letter", "where they are, if that is no longer its dead-letter topic")
	command.Flags().Var(textValue(&from, "subscription", isSubscription), "from", "the subscription of that topic to take them from; by default dead-letters, or the only one")
	command.Flags().VarP(countValue(&limit, 0), "count", "n", "return at most so many; 0 for all")
	return subscriptionCommand(command, func(server admin, s subscription) (string, error) {
		returned := int64(0)
		err := server.follow(http.MethodPost, s.path()+"/redrive", url.Values{"deadLetter": {deadLetter}, "from": {from}}, limit, command.ErrOrStderr(), func(page queuewire.Page) error {
			returned += page.Returned
			return nil
		})
		if err != nil && returned == 0 {
			return "", err
		}
		return fmt.Sprintf("Returned %s to %v.\n", units.Counted(returned, "dead letter"), s), err
	})
}
