package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/cli/position"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/internal/preview"
	"github.com/varve-io/varve/internal/units"
)

// move is a change of a subscription's place: as it is previewed, and as it is asked for.
type move struct {
	change       preview.Change
	action, body string
	// unpreviewed takes the place of an action that only a server with previews has.
	unpreviewed string
}

func (a admin) move(s subscription, m move) error {
	defer a.showWaiting()()
	return a.call(http.MethodPost, s.path()+m.action, m.body, nil)
}

func (a admin) previewMove(s subscription, m move) (preview.Effect, error) {
	m.change.Subscription = s.name
	return a.preview(policy.Target(s.topic), m.change)
}

// moveCommand looks before it moves, since only then can the old place be known.
func moveCommand(command *cobra.Command, plan func(admin, names.Topic) (move, error)) *cobra.Command {
	command.Args = takes(isTopic, isSubscription)
	return destructiveCommand(command, onSubscription(func(server admin, s subscription) (answer, error) {
		m, err := plan(server, s.topic)
		if err == nil && m.change.Entries > 0 {
			err = server.wantPlain(s.topic, "a count of entries")
		}
		if err != nil {
			return answer{}, err
		}
		effect, err := server.previewMove(s, m)
		return forecastOf(fmt.Sprint("moving ", s), effect, leftInactive(effect)...), err
	}), onSubscription(func(server admin, s subscription) (answer, error) {
		m, err := plan(server, s.topic)
		if err != nil {
			return answer{}, err
		}
		effect, previewErr := server.previewMove(s, m)
		// Apache Pulsar has no previews, and still moves.
		if _, refused := errors.AsType[*refusedError](previewErr); previewErr != nil && !refused {
			return answer{}, previewErr
		} else if refused {
			m.action = cmp.Or(m.unpreviewed, m.action)
		}
		err = server.move(s, m)
		refused, isRefusal := errors.AsType[*refusedError](err)
		switch {
		case err == nil && previewErr != nil:
			return server.reportBacklog(s).and(said("No command can undo this, since its old place could not be read: %v.", previewErr)).with("undo", []string{}), nil
		case err == nil:
			return server.reportBacklog(s).and(undoOf(command, s.name, effect, server.placesAfter(s, m, effect))), nil
		case previewErr != nil || isRefusal && refused.status < http.StatusInternalServerError:
			return answer{}, err
		}
		return said("The subscription may have moved, wholly or in part.").and(undoOf(command, s.name, effect, nil)), err
	}))
}

// placesAfter looks again if a partition seemed to have nothing to pass over, since a message may have come before the move did.
func (a admin) placesAfter(s subscription, m move, before preview.Effect) map[string]string {
	places := map[string]string{}
	if m.change.Kind != preview.Expire && slices.ContainsFunc(before.Topics, func(t preview.Topic) bool { return !hasMoved(partOf(t, s.name)) }) {
		after, _ := a.previewMove(s, m) // Without it, the first look stands.
		for _, t := range after.Topics {
			places[t.Name] = partOf(t, s.name).Place
		}
	}
	return places
}

func (a admin) reportBacklog(s subscription) answer {
	var stats topicStats
	// A failure here must not lead anyone to skip a second time.
	if a.stats(s.topic, false, &stats) != nil {
		return said("Moved %v.", s)
	}
	backlog := stats.Subscriptions[s.name].MsgBacklogInMessages
	return said("Moved %v. Its backlog is %s.", s, units.Counted(backlog, "message")).with("backlogMessages", backlog)
}

func newSubscriptionSkip() *cobra.Command {
	var (
		entries int64
		all     bool
	)
	command := &cobra.Command{
		Use:     "skip TOPIC SUBSCRIPTION (--entries N | --all)",
		Short:   "Acknowledge the start of a subscription's backlog, or all of it",
		Long:    "Acknowledge the start of a subscription's backlog, or all of it. It prints the command that undoes that.",
		Example: "  varve subscription skip orders billing --entries 1\n  varve subscription skip orders billing --all --dry-run",
		PreRunE: func(*cobra.Command, []string) error {
			if !all && entries == 0 {
				return errors.New("give --entries or --all")
			}
			return nil
		},
	}
	command.Flags().Var(flagvalue.Count(&entries, 1), "entries", "how many to skip; a batch is one entry")
	command.Flags().BoolVar(&all, "all", false, "skip the whole backlog")
	command.MarkFlagsMutuallyExclusive("entries", "all")
	return moveCommand(command, func(admin, names.Topic) (move, error) {
		if all {
			return move{change: preview.Change{Kind: preview.Skip}, action: "/skip_all"}, nil
		}
		return move{change: preview.Change{Kind: preview.Skip, Entries: entries}, action: fmt.Sprint("/skip/", entries)}, nil
	})
}

func newSubscriptionExpire() *cobra.Command {
	var (
		age     time.Duration
		through position.Position
	)
	command := &cobra.Command{
		Use:     "expire TOPIC SUBSCRIPTION (--older-than AGE | --through ID)",
		Short:   "Acknowledge a subscription's old messages",
		Long:    "Acknowledge a subscription's old messages. It prints the command that undoes that.",
		Example: "  varve subscription expire orders billing --older-than 7d --dry-run",
	}
	command.Flags().Var(flagvalue.Duration(&age, 0), "older-than", "those stored longer ago than this by the server's clock, unless they are not yet due")
	command.Flags().Var(flagvalue.New(&through, "id", position.ParseOnlyID, position.Position.String), "through", "those up to and including this one, written as id:LEDGER:ENTRY")
	command.MarkFlagsOneRequired("older-than", "through")
	command.MarkFlagsMutuallyExclusive("older-than", "through")
	return moveCommand(command, func(server admin, topic names.Topic) (move, error) {
		if id := through.ID; id != nil {
			return move{change: preview.Change{Kind: preview.Expire, ID: id}, action: "/expireMessages", body: idJSON(*id)}, nil
		}
		return server.expiry(topic, age)
	})
}

// expiry takes what has reached an age, in this very millisecond too. The preview and the move have one time, so that what is reported is what went.
func (a admin) expiry(topic names.Topic, age time.Duration) (move, error) {
	now, err := a.now(topic)
	before := position.SinceEpoch(now.Add(time.Millisecond).Add(-age))
	return move{
		change: preview.Change{Kind: preview.Expire, Time: before}, action: fmt.Sprint("/expireBefore/", before.UnixMilli()),
		// Rounding up never takes a message that is younger than was asked.
		unpreviewed: fmt.Sprint("/expireMessages/", int64(math.Ceil(age.Seconds()))),
	}, err
}

func newSubscriptionReset() *cobra.Command {
	var to position.Position
	command := &cobra.Command{
		Use:   "reset TOPIC SUBSCRIPTION --to POSITION",
		Short: "Move a subscription back or forward",
		Long: `Move a subscription back or forward. All before that place is acknowledged, and all
from it on is delivered again. Its consumers attach again by themselves. It prints the
command that undoes the move.`,
		Example: "  varve subscription reset orders billing --to 2h\n  varve subscription reset orders billing --to latest --dry-run",
	}
	command.Flags().Var(positionValue(&to, position.ParseWithID), "to", positionHelp)
	command.MarkFlagsOneRequired("to")
	return moveCommand(command, func(server admin, topic names.Topic) (move, error) {
		to, err := server.byItsClock(topic, to)
		return resetTo(to), err
	})
}

// resetTo gives all but an id as a time, which a partitioned topic takes too.
func resetTo(to position.Position) move {
	if to.ID != nil {
		return move{change: preview.Change{Kind: preview.Reset, ID: to.ID}, action: "/resetcursor", body: idJSON(*to.ID)}
	}
	millis := max(to.Time.UnixMilli(), 0)
	if to.Text == "latest" {
		millis = math.MaxInt64
	}
	return move{change: preview.Change{Kind: preview.Reset, Time: time.UnixMilli(millis)}, action: fmt.Sprint("/resetcursor/", millis)}
}

func idJSON(id entry.ID) string {
	return fmt.Sprintf(`{"ledgerId":%d,"entryId":%d}`, id.Ledger, id.Entry)
}
