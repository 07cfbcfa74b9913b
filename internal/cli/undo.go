package cli

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/varve-io/varve/internal/preview"
	"github.com/varve-io/varve/internal/units"
)

// undoOf gives a command for each partition that a move has changed, and says where those fall short.
func undoOf(command *cobra.Command, subscription string, effect preview.Effect) answer {
	commands := []string{}
	var covered, ackedBeyond int64
	for _, t := range slices.SortedFunc(slices.Values(effect.Topics), func(a, b preview.Topic) int {
		return cmp.Or(cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	}) {
		for _, s := range t.Subscriptions {
			if s.Dropped+s.Repeated > 0 {
				commands = append(commands, resetCommand(command, t.Name, subscription, s.Place))
				covered, ackedBeyond = covered+s.Dropped+s.Repeated, ackedBeyond+s.AckedBeyond
			}
		}
	}
	if len(commands) == 0 {
		return said("No message was passed over or brought back, so there is nothing to undo.").with("undo", commands).with("effect", effect)
	}
	var caveats []string
	if effect.DeletedMessages > 0 {
		caveats = append(caveats, fmt.Sprintf("Retention now removes %s from storage, and the undo cannot bring back what has gone.", units.Counted(effect.DeletedMessages, "message")))
	}
	if ackedBeyond > 0 {
		caveats = append(caveats, fmt.Sprintf("The undo also delivers again %s that had been acknowledged out of order.", units.Counted(ackedBeyond, "message")))
	}
	if covered < effect.Dropped+effect.Repeated {
		caveats = append(caveats, fmt.Sprintf("The undo is for the %d partitions that moved furthest. The others' places are not known.", len(commands)))
	}
	if isTyped(command.Flags(), "token") {
		caveats = append(caveats, "Add your --token to it.")
	}
	done := answer{}
	if effect.Dropped > 0 {
		done = said("Passed over %s.", units.Counted(effect.Dropped, "unacknowledged message"))
	}
	if effect.Repeated > 0 {
		done = done.and(said("Brought back %s.", units.Counted(effect.Repeated, "acknowledged message")))
	}
	done = done.followedBy("To undo it:\n  " + strings.Join(commands, "\n  ") + "\n")
	for _, caveat := range caveats {
		done = done.followedBy(caveat + "\n")
	}
	return done.with("undo", commands).with("undoCaveats", orNothing(caveats)).with("effect", effect)
}

// resetCommand goes to the same cluster as the command did, and never shows its token.
func resetCommand(command *cobra.Command, topic, subscription, place string) string {
	flags := []string{"--to", place}
	command.Flags().Visit(func(flag *pflag.Flag) {
		if isMarked(flag, connectionMark) && flag.Name != "token" || flag.Name == configFlag {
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

var plainWord = regexp.MustCompile(`^[\w@%+:,./-]+$`)

func shellWord(word string) string {
	switch {
	case plainWord.MatchString(word):
		return word
	case printable(word) == word:
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	// What cannot be shown must still come out the same, in any shell.
	var octal strings.Builder
	for _, b := range []byte(word) {
		fmt.Fprintf(&octal, `\%03o`, b)
	}
	return `"$(printf '` + octal.String() + `')"`
}
