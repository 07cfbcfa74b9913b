package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/varve-io/varve/internal/cli/position"
	"github.com/varve-io/varve/internal/preview"
	"github.com/varve-io/varve/internal/units"
)

// partOf picks a subscription out, since a topic that would be deleted lists them all.
func partOf(t preview.Topic, subscription string) preview.Subscription {
	if at := slices.IndexFunc(t.Subscriptions, func(s preview.Subscription) bool { return s.Name == subscription }); at >= 0 {
		return t.Subscriptions[at]
	}
	return preview.Subscription{}
}

func hasMoved(s preview.Subscription) bool { return s.Dropped+s.Repeated > 0 }

// undoOf gives a command for each partition that a move has changed, and says where those fall short. placesAfter may lack any.
func undoOf(command *cobra.Command, subscription string, effect preview.Effect, placesAfter map[string]string) answer {
	commands, caveats := []string{}, []string{}
	var ackedBeyond, late int64
	dropped, trimmed, unlisted := effect.Dropped, effect.DeletedMessages, effect.Dropped+effect.Repeated
	for _, t := range slices.SortedFunc(slices.Values(effect.Topics), func(a, b preview.Topic) int {
		return cmp.Or(cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	}) {
		for _, s := range t.Subscriptions {
			if unlisted -= s.Dropped + s.Repeated; s.Name != subscription {
				dropped -= s.Dropped
			}
		}
		if t.Deleted {
			trimmed -= t.DeletedMessages
		}
		if s := partOf(t, subscription); hasMoved(s) || s.Place != "" && s.Place != cmp.Or(placesAfter[t.Name], s.Place) {
			commands, ackedBeyond = append(commands, resetCommand(command, t.Name, subscription, s.Place)), ackedBeyond+s.AckedBeyond
			if !hasMoved(s) {
				late++
			}
		}
	}
	var done answer
	tell := func(holds bool, format string, args ...any) {
		if holds {
			done = done.and(said(format, args...))
		}
	}
	tell(dropped > 0, "Passed over %s.", units.Counted(dropped, "unacknowledged message"))
	tell(late > 0, "Messages came while it moved, and it may have passed over them too.")
	tell(effect.Repeated > 0, "Brought back %s.", units.Counted(effect.Repeated, "acknowledged message"))
	tell(len(commands) == 0, "No message was passed over or brought back, so there is nothing to undo.")
	warn := func(holds bool, format string, args ...any) {
		if holds {
			caveats = append(caveats, fmt.Sprintf(format, args...))
		}
	}
	warn(effect.DeletedTopics > 0, "The topic is now inactive, so its delete-inactive policy is about to delete it, with %s and all its subscriptions. Nothing can undo that.",
		units.Counted(effect.DeletedMessages-trimmed, "message"))
	if len(commands) > 0 {
		warn(trimmed > 0, "Retention now removes %s from storage, and the undo cannot bring back what has gone.", units.Counted(trimmed, "message"))
		warn(ackedBeyond > 0, "The undo also delivers again %s that had been acknowledged out of order.", units.Counted(ackedBeyond, "message"))
		warn(unlisted > 0, "The undo is for the %d partitions that moved furthest. The others' places are not known.", len(commands))
		warn(isTyped(command.Flags(), "token"), "Add your --token to it.")
		done = done.followedBy("To undo it:\n  " + strings.Join(commands, "\n  ") + "\n")
	}
	for _, caveat := range caveats {
		done = done.followedBy(caveat + "\n")
	}
	return done.with("undo", commands).with("undoCaveats", caveats).with("effect", effect)
}

// resetCommand names the cluster that the command went to, since by then another may be current. It never shows a token.
func resetCommand(command *cobra.Command, topic, subscription, place string) string {
	flags := []string{"--to", position.IDPrefix + place}
	if strings.HasPrefix(place, "-") {
		flags[1] = position.Earliest.Text // The topic had no ledger yet.
	}
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		isWanted := flag.Name == adminURLFlag || flag.Changed && (isMarked(flag, connectionMark) || flag.Name == configFlag)
		if isWanted && flag.Name != "token" && !isMarked(flag, fromContextMark) && flag.Value.String() != "" {
			flags = append(flags, "--"+flag.Name, flag.Value.String())
		}
	})
	words := append([]string{topic, subscription}, flags...)
	if strings.HasPrefix(subscription, "-") {
		words = slices.Concat(flags, []string{"--", topic, subscription})
	}
	for i, word := range words {
		words[i] = shellWord(word)
	}
	return "varve subscription reset " + strings.Join(words, " ")
}
