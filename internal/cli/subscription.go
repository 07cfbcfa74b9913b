package cli

import (
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/units"
	"github.com/varve-io/varve/queue"
)

const placeHelp = "earliest, latest, an id (12:0), a time (2026-01-31T09:00:00Z) or how long ago (15m)"

const replicatedHelp = "send the subscription's acknowledgements to the topic's other clusters"

func newSubscription() *cobra.Command {
	return newGroup("subscription", "Manage subscriptions", newSubscriptionList(), newSubscriptionCreate(), newSubscriptionDelete(),
		newSubscriptionPeek(), newSubscriptionSkip(), newSubscriptionExpire(), newSubscriptionReset(), newSubscriptionReplicate(),
		newSubscriptionShow(), newSubscriptionSet(), newSubscriptionBind(), newSubscriptionUnbind(), newSubscriptionRedrive())
}

// subscription is one that a command names.
type subscription struct {
	topic names.Topic
	name  string
}

func (s subscription) String() string { return fmt.Sprintf("subscription %q of %v", s.name, s.topic) }
func (s subscription) path() string   { return subscriptionPath(s.topic, s.name) }

func subscriptionCommand(command *cobra.Command, run func(admin, subscription) (string, error)) *cobra.Command {
	command.Args = takes(isTopic, isSubscription)
	return adminCommand(command, func(server admin, args []string) (string, error) {
		return run(server, subscription{checkedTopic(args[0]), args[1]})
	})
}

func newSubscriptionList() *cobra.Command {
	return adminCommand(&cobra.Command{
		Use:   "list TOPIC",
		Short: "List a topic's subscriptions, with their backlogs",
		Args:  oneTopic,
	}, func(server admin, args []string) (string, error) {
		var stats topicStats
		if err := server.stats(checkedTopic(args[0]), false, &stats); err != nil {
			return "", err
		}
		return align(stats.describeSubscriptions()), nil
	})
}

func newSubscriptionCreate() *cobra.Command {
	from := place{origin: origin{text: "latest"}}
	var (
		replicated bool
		flags      queueFlags
	)
	command := subscriptionCommand(&cobra.Command{
		Use:   "create TOPIC SUBSCRIPTION",
		Short: "Create a subscription, which keeps messages until they are acknowledged",
		Example: "  varve subscription create orders billing --from earliest\n" +
			"  varve subscription create orders europe --pattern 'eu.#' --max-deliveries 5 --dead-letter orders-dead",
	}, func(server admin, s subscription) (string, error) {
		start := map[string]any{}
		if flags.any() {
			start["properties"] = flags.apply(queue.Settings{}).Properties()
		}
		if from.id != nil {
			if partitions, err := server.partitions(s.topic); err != nil {
				return "", err
			} else if partitions > 0 {
				return "", fmt.Errorf("%v has %s, and an id is of only one; name that one", s.topic, units.Counted(partitions, "partition"))
			}
			start["ledgerId"], start["entryId"] = from.id.Ledger, from.id.Entry
		} else if from.text != "latest" {
			start["ledgerId"], start["entryId"] = entry.Earliest.Ledger, entry.Earliest.Entry
		}
		done, err := server.change(http.MethodPut, fmt.Sprint(s.path(), "?replicated=", replicated && from.time.IsZero()), asJSON(start), "Created %v.", s)
		if err != nil || from.time.IsZero() {
			return done, err
		}
		// The route that creates takes no time.
		if err := server.reset(s, from); err != nil || !replicated {
			return done, err
		}
		return done, server.call(http.MethodPost, s.path()+"/replicatedSubscriptionStatus", "true", nil)
	})
	flags.add(command)
	command.Flags().BoolVar(&replicated, "replicated", false, replicatedHelp)
	command.Flags().Var(placeValue(&from), "from", placeHelp)
	return command
}

func newSubscriptionDelete() *cobra.Command {
	var force bool
	command := subscriptionCommand(&cobra.Command{
		Use:   "delete TOPIC SUBSCRIPTION",
		Short: "Delete a subscription, with its backlog",
	}, func(server admin, s subscription) (string, error) {
		done, err := server.change(http.MethodDelete, fmt.Sprint(s.path(), "?force=", force), "", "Deleted %v.", s)
		return done, suggestForce(err)
	})
	command.Flags().BoolVar(&force, "force", false, "disconnect its consumers; one that comes back creates the subscription anew")
	return command
}

func newSubscriptionSkip() *cobra.Command {
	var (
		entries int64
		all     bool
	)
	command := subscriptionCommand(&cobra.Command{
		Use:   "skip TOPIC SUBSCRIPTION (--entries N | --all)",
		Short: "Acknowledge the start of a subscription's backlog, or all of it",
	}, func(server admin, s subscription) (string, error) {
		action := fmt.Sprint("/skip/", entries)
		if all {
			action = "/skip_all"
		}
		return server.reportBacklog(s, server.call(http.MethodPost, s.path()+action, "", nil))
	})
	command.Flags().Var(countValue(&entries, 1), "entries", "how many to skip; a batch is one entry")
	command.Flags().BoolVar(&all, "all", false, "skip the whole backlog")
	exactlyOneOf(command, "entries", "all")
	return command
}

func newSubscriptionExpire() *cobra.Command {
	var (
		age     time.Duration
		through string
	)
	command := subscriptionCommand(&cobra.Command{
		Use:   "expire TOPIC SUBSCRIPTION (--older-than AGE | --through ID)",
		Short: "Acknowledge a subscription's old messages",
	}, func(server admin, s subscription) (string, error) {
		// Rounding up never takes a message that is younger than was asked.
		action, body := fmt.Sprintf("/expireMessages/%.0f", math.Ceil(age.Seconds())), ""
		if id, err := parseID(through); err == nil {
			action, body = "/expireMessages", idJSON(id)
		}
		return server.reportBacklog(s, server.call(http.MethodPost, s.path()+action, body, nil))
	})
	command.Flags().Var(durationValue(&age, 0), "older-than", "those stored longer ago than this, unless they are not yet due")
	command.Flags().Var(textValue(&through, "id", parsedBy(parseID)), "through", "those up to and including this LEDGER:ENTRY")
	exactlyOneOf(command, "older-than", "through")
	return command
}

func newSubscriptionReset() *cobra.Command {
	var to place
	command := subscriptionCommand(&cobra.Command{
		Use:   "reset TOPIC SUBSCRIPTION --to WHERE",
		Short: "Move a subscription back or forward",
		Long: `Move a subscription back or forward. All before that place is acknowledged, and all
from it on is delivered again. Its consumers attach again by themselves.`,
		Example: "  varve subscription reset orders billing --to 2h",
	}, func(server admin, s subscription) (string, error) {
		return server.reportBacklog(s, server.reset(s, to))
	})
	command.Flags().Var(placeValue(&to), "to", placeHelp)
	command.MarkFlagsOneRequired("to")
	return command
}

func exactlyOneOf(command *cobra.Command, flags ...string) {
	command.MarkFlagsOneRequired(flags...)
	command.MarkFlagsMutuallyExclusive(flags...)
}

// reset gives all but an id as a time, which a partitioned topic takes too.
func (a admin) reset(s subscription, to place) error {
	if to.id != nil {
		return a.call(http.MethodPost, s.path()+"/resetcursor", idJSON(*to.id), nil)
	}
	millis := max(to.time.UnixMilli(), 0)
	if to.text == "latest" {
		millis = math.MaxInt64
	}
	return a.call(http.MethodPost, fmt.Sprint(s.path(), "/resetcursor/", millis), "", nil)
}

// reportBacklog says what a move has left, unless it failed.
func (a admin) reportBacklog(s subscription, moveErr error) (string, error) {
	if moveErr != nil {
		return "", moveErr
	}
	var stats topicStats
	// A failure here must not lead anyone to skip a second time.
	if a.stats(s.topic, false, &stats) != nil {
		return fmt.Sprintf("Moved %v.\n", s), nil
	}
	return fmt.Sprintf("Moved %v. Its backlog is %s.\n", s, units.Counted(stats.Subscriptions[s.name].MsgBacklogInMessages, "message")), nil
}
