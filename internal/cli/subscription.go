package cli

import (
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/cli/position"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/internal/preview"
)

const positionHelp = "earliest, latest, an id (id:12:0), a time (2026-01-31T09:00:00Z) or how long ago (15m)"

const replicatedHelp = "send the subscription's acknowledgements to the topic's other clusters"

func newSubscription() *cobra.Command {
	return newGroup("subscription", "Manage subscriptions", newSubscriptionList(), newSubscriptionBehind(), newSubscriptionCreate(), newSubscriptionDelete(),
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

func onSubscription(run func(admin, subscription) (answer, error)) adminRun {
	return func(server admin, args []string) (answer, error) {
		return run(server, subscription{checkedTopic(args[0]), args[1]})
	}
}

func subscriptionCommand(command *cobra.Command, run func(admin, subscription) (answer, error)) *cobra.Command {
	command.Args = takes(isTopic, isSubscription)
	return adminCommand(command, onSubscription(run))
}

func newSubscriptionList() *cobra.Command {
	return adminCommand(&cobra.Command{
		Use:     "list TOPIC",
		Short:   "List a topic's subscriptions, with their backlogs and what holds each up",
		Example: "  varve subscription list orders",
		Args:    takes(isTopic),
	}, func(server admin, args []string) (answer, error) {
		var stats topicStats
		if err := server.stats(checkedTopic(args[0]), false, &stats); err != nil {
			return answer{}, err
		}
		all := []fields{}
		for _, name := range slices.Sorted(maps.Keys(stats.Subscriptions)) {
			s := stats.Subscriptions[name]
			all = append(all, fields{
				"subscription": name, "type": s.Type, "durable": s.IsDurable, "replicated": s.IsReplicated, "consumers": len(s.Consumers),
				"backlogMessages": s.MsgBacklogInMessages, "backlogEntries": s.MsgBacklog, "backlogBytes": s.BacklogSize, "backlogAgeMillis": s.BacklogAgeMillis,
				"unackedMessages": s.UnackedMessages, "stalledReason": s.StalledReason,
			})
		}
		return answer{align(stats.describeSubscriptions()), all}, nil
	})
}

func newSubscriptionCreate() *cobra.Command {
	from := position.Latest
	var (
		replicated bool
		flags      queueFlags
	)
	command := subscriptionCommand(&cobra.Command{
		Use:   "create TOPIC SUBSCRIPTION",
		Short: "Create a subscription, which keeps messages until they are acknowledged",
		Example: "  varve subscription create orders billing --from earliest\n" +
			"  varve subscription create orders europe --pattern 'eu.#' --max-deliveries 5 --dead-letter orders-dead",
	}, func(server admin, s subscription) (answer, error) {
		start := map[string]any{}
		if flags.any() {
			start["properties"] = flags.apply(queue.Settings{}).Properties()
		}
		if from.ID != nil {
			if err := server.wantPlain(s.topic, "an id"); err != nil {
				return answer{}, err
			}
			start["ledgerId"], start["entryId"] = from.ID.Ledger, from.ID.Entry
		} else if from.Text != "latest" {
			start["ledgerId"], start["entryId"] = entry.Earliest.Ledger, entry.Earliest.Entry
		}
		done, err := server.change(http.MethodPut, fmt.Sprint(s.path(), "?replicated=", replicated && from.Time.IsZero()), asJSON(start), "Created %v.", s)
		if err != nil || from.Time.IsZero() {
			return done, err
		}
		// The route that creates takes no time.
		if from, err = server.byItsClock(s.topic, from); err == nil {
			err = server.move(s, resetTo(from))
		}
		if err != nil {
			return done, fmt.Errorf("it is at the topic's start, and `varve subscription reset` moves it on: %w", err)
		} else if !replicated {
			return done, nil
		}
		return done, server.call(http.MethodPost, s.path()+"/replicatedSubscriptionStatus", "true", nil)
	})
	flags.add(command)
	command.Flags().BoolVar(&replicated, "replicated", false, replicatedHelp)
	command.Flags().Var(positionValue(&from, position.ParseWithID), "from", positionHelp)
	return command
}

func newSubscriptionDelete() *cobra.Command {
	var force bool
	command := destructiveCommand(&cobra.Command{
		Use:     "delete TOPIC SUBSCRIPTION",
		Short:   "Delete a subscription, with its backlog",
		Example: "  varve subscription delete orders billing --dry-run",
		Args:    takes(isTopic, isSubscription),
	}, onSubscription(func(server admin, s subscription) (answer, error) {
		return server.foreseeDeletion(s.String(), policy.Target(s.topic), s.name, force, func(e preview.Effect) string { return having(e.Clients, "consumer") })
	}), onSubscription(func(server admin, s subscription) (answer, error) {
		done, err := server.change(http.MethodDelete, fmt.Sprint(s.path(), "?force=", force), "", "Deleted %v.", s)
		return done, suggestForce(err)
	}))
	command.Flags().BoolVar(&force, "force", false, "disconnect its consumers; one that comes back creates the subscription anew")
	return command
}

func newSubscriptionReplicate() *cobra.Command {
	var off bool
	command := subscriptionCommand(&cobra.Command{
		Use:     "replicate TOPIC SUBSCRIPTION",
		Short:   "Send a subscription's acknowledgements to the topic's other clusters",
		Example: "  varve subscription replicate orders billing",
	}, func(server admin, s subscription) (answer, error) {
		now := map[bool]string{false: "now", true: "no longer"}[off]
		return server.change(http.MethodPost, s.path()+"/replicatedSubscriptionStatus", asJSON(!off), "The acknowledgements of %v are %s replicated.", s, now)
	})
	command.Flags().BoolVar(&off, "off", false, "stop sending them")
	return command
}
