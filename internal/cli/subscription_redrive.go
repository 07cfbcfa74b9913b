package cli

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/queuewire"
	"github.com/varve-io/varve/internal/units"
)

// defaultKeeper is the subscription that a broker gives a dead-letter topic.
const defaultKeeper = "dead-letters"

// redrive is what `varve subscription redrive` was told.
type redrive struct {
	deadLetter, keeper string
	limit              int64
}

func newSubscriptionRedrive() *cobra.Command {
	r := &redrive{}
	command := &cobra.Command{
		Use:   "redrive TOPIC SUBSCRIPTION",
		Short: "Return a subscription's dead letters to it, and to no other",
		Long: `Return the dead letters that a subscription gave up on to that subscription, and to
no other. Each leaves the dead-letter topic's backlog, and starts with no failures.
Those of other subscriptions stay. It is safe to cancel it, and to run it again.`,
		Example: "  varve subscription redrive orders billing --dry-run",
		Args:    takes(isTopic, isSubscription),
	}
	flags := command.Flags()
	flags.Var(flagvalue.Text(&r.deadLetter, "topic", isTopic), "dead-letter", "where they are, if that is no longer its dead-letter topic")
	flags.Var(flagvalue.Text(&r.keeper, "name", isSubscription), "from-subscription", "the one of that topic to take them from; by default "+defaultKeeper+", or the only one")
	flags.VarP(flagvalue.Count(&r.limit, 0), "count", "n", "return at most so many; 0 for all")
	return destructiveCommand(command, onSubscription(r.foresee), onSubscription(r.run))
}

func (r *redrive) run(server admin, s subscription) (answer, error) {
	returned := int64(0)
	err := server.follow(http.MethodPost, s.path()+"/redrive", url.Values{"deadLetter": {r.deadLetter}, "from": {r.keeper}}, r.limit, func(page queuewire.Page) error {
		returned += page.Returned
		return nil
	})
	if err != nil && returned == 0 {
		return answer{}, err
	}
	return said("Returned %s to %v.", units.Counted(returned, "dead letter"), s).with("returned", returned), err
}

func (r *redrive) foresee(server admin, s subscription) (answer, error) {
	settings, err := server.settings(s)
	if err != nil {
		return answer{}, err
	}
	where := cmp.Or(r.deadLetter, cmp.Or(settings, &queue.Settings{}).DeadLetter)
	if where == "" {
		return answer{}, fmt.Errorf("%v has no dead-letter topic; name the one that it had with --dead-letter", s)
	}
	count, err := r.count(server, s, checkedTopic(where))
	count = min(count, cmp.Or(r.limit, count))
	return forecast(fmt.Sprint("redriving ", s), fmt.Sprintf("Takes %s out of the backlog of %v, to be delivered again.", units.Counted(count, "dead letter"), checkedTopic(where))).
		with("deadLetters", count), err
}

// count searches as a redrive would, but takes nothing.
func (r *redrive) count(server admin, s subscription, deadLetter names.Topic) (count int64, err error) {
	var all []string
	if err := server.get(topicPath(deadLetter)+"/subscriptions", &all); hasStatus(err, http.StatusNotFound) {
		return 0, nil // It is made for its first dead letter.
	} else if err != nil || len(all) == 0 {
		return 0, err
	}
	keeper := cmp.Or(r.keeper, defaultKeeper)
	if r.keeper == "" && len(all) == 1 {
		keeper = all[0]
	} else if !slices.Contains(all, keeper) {
		return 0, fmt.Errorf("%v has the subscriptions %s; name one with --from-subscription", deadLetter, listed(all))
	}
	search := queuewire.Search{Conditions: []queue.Condition{{Name: queue.PropertyDeadSubscription, Value: s.name}}}
	err = server.follow(http.MethodGet, topicPath(deadLetter)+"/find", search.Query(), 0, func(page queuewire.Page) error {
		for _, found := range page.Found {
			origin := checkedTopic(found.Properties[queue.PropertyDeadTopic])
			parent, _, _ := origin.Partition()
			if (origin == s.topic || parent == s.topic) && slices.ContainsFunc(found.Standings, func(standing queuewire.Standing) bool {
				return standing.Subscription == keeper && standing.State != "done" && standing.State != "moving"
			}) {
				count++
			}
		}
		return nil
	})
	return count, err
}
