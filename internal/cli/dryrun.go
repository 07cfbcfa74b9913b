package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/internal/preview"
	"github.com/varve-io/varve/internal/units"
)

const (
	dryRunFlag = "dry-run"
	// maxRowsShown bounds the topics in a dry run's table.
	maxRowsShown = 20
)

func addDryRunFlag(command *cobra.Command) {
	command.Flags().Bool(dryRunFlag, false, "show what would be lost, and change nothing")
}

func isDryRun(command *cobra.Command) bool { return flagText(command, dryRunFlag) == "true" }

// destructiveCommand runs foresee in place of run for --dry-run, with a server that sends only reads.
func destructiveCommand(command *cobra.Command, foresee, run adminRun) *cobra.Command {
	addDryRunFlag(command)
	return adminCommand(command, func(server admin, args []string) (answer, error) {
		if !server.readOnly {
			return run(server, args)
		}
		foreseen, err := foresee(server, args)
		if err != nil {
			return answer{}, err
		}
		return foreseen, nil
	})
}

// forecast is the answer of a dry run. doing is like "deleting topic t", and each sentence like "Drops 3 messages."
func forecast(doing string, summary ...string) answer {
	return said("Dry run of %s. Nothing has changed.", doing).followedBy("- "+strings.Join(summary, "\n- ")+"\n").with("dryRun", true).with("summary", summary)
}

func (a admin) preview(target policy.Target, change preview.Change) (effect preview.Effect, err error) {
	defer a.showWaiting()()
	err = a.get("/varve/preview/"+targetPath(target)+"?"+change.Query().Encode(), &effect)
	return effect, err
}

// forecastOf adds some sentences to the server's.
func forecastOf(doing string, effect preview.Effect, more ...string) answer {
	return forecast(doing, append(effect.Summary, more...)...).followedBy(describeEffect(effect)).with("effect", effect)
}

// foreseeDeletion says so if the deletion would be refused, which it is for having any of what needsForce counts.
func (a admin) foreseeDeletion(what string, target policy.Target, subscription string, force bool, needsForce func(preview.Effect) (int64, string)) (answer, error) {
	effect, err := a.preview(target, preview.Change{Kind: preview.Delete, Subscription: subscription})
	count, noun := needsForce(effect)
	if count > 0 && !force {
		return forecastOf("deleting "+what, effect, fmt.Sprintf("Is refused without --force, since it has %s.", units.Counted(count, noun))).with("needsForce", true), err
	}
	return forecastOf("deleting "+what, effect).with("needsForce", false), err
}

func attachedClients(e preview.Effect) (int64, string) { return e.Clients, "client" }

func describeEffect(effect preview.Effect) string {
	var rows strings.Builder
	row := func(topic, subscription string, deleted bool, parts ...string) {
		if deleted {
			parts = append([]string{"deleted"}, parts...)
		}
		if len(parts) > 0 {
			fmt.Fprintf(&rows, "%s\t%s\t%s\n", printable(topic), printable(subscription), strings.Join(parts, ", "))
		}
	}
	for _, t := range effect.Topics[:min(len(effect.Topics), maxRowsShown)] {
		var removed []string
		if t.DeletedBytes > 0 {
			removed = append(removed, fmt.Sprintf("%s (%s) removed", units.Counted(t.DeletedMessages, "message"), units.Roughly(float64(t.DeletedBytes))))
		}
		row(t.Name, "-", t.Deleted, removed...)
		for _, s := range t.Subscriptions {
			row(t.Name, s.Name, s.Deleted, fatesOf(s)...)
		}
	}
	if rows.Len() == 0 {
		return ""
	}
	text := "\n" + align("TOPIC\tSUBSCRIPTION\tEFFECT\n"+rows.String())
	if more := len(effect.Topics) - maxRowsShown; more > 0 {
		text += fmt.Sprintf("-o json lists %s.\n", units.Counted(more, "more topic"))
	}
	return text
}

func fatesOf(s preview.Subscription) (fates []string) {
	for _, fate := range []struct {
		messages int64
		word     string
	}{{s.Dropped, "dropped"}, {s.DeadLettered, "dead-lettered"}, {s.Repeated, "delivered again"}} {
		if fate.messages > 0 {
			fates = append(fates, units.Counted(fate.messages, "message")+" "+fate.word)
		}
	}
	return fates
}
