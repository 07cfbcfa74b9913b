package cli

import (
	"fmt"
	"maps"
	"slices"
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

// foreseeDeletion says so if the deletion would be refused, which it is for whatever obstacle names.
func (a admin) foreseeDeletion(what string, target policy.Target, subscription string, force bool, obstacle func(preview.Effect) string) (answer, error) {
	effect, err := a.preview(target, preview.Change{Kind: preview.Delete, Subscription: subscription})
	var more []string
	if subscription != "" {
		more = leftInactive(effect)
	}
	needsForce := obstacle(effect) != "" && !force
	if needsForce {
		more = append(more, fmt.Sprintf("Is refused without --force, since it has %s.", obstacle(effect)))
	}
	return forecastOf("deleting "+what, effect, more...).with("needsForce", needsForce), err
}

// having is empty for none.
func having(count int64, noun string) string {
	if count == 0 {
		return ""
	}
	return units.Counted(count, noun)
}

// leftInactive explains why a change to a subscription deletes its topic.
func leftInactive(effect preview.Effect) []string {
	if effect.DeletedTopics == 0 {
		return nil
	}
	return []string{"Leaves the topic inactive, so its delete-inactive policy deletes it, with all its messages and subscriptions."}
}

// foldPartitions gives one row to a topic of which several partitions are listed, as the summary counts it once.
func foldPartitions(listed []preview.Topic) (topics []preview.Topic) {
	var order []string
	parts := map[string][]preview.Topic{}
	for _, t := range listed {
		name := t.Name
		if parent, _, isPartition := checkedTopic(name).Partition(); isPartition {
			name = parent.String()
		}
		if parts[name] = append(parts[name], t); len(parts[name]) == 1 {
			order = append(order, name)
		}
	}
	for _, name := range order {
		sum, subscriptions := preview.Topic{Name: parts[name][0].Name}, map[string]preview.Subscription{}
		if len(parts[name]) > 1 {
			sum.Name = fmt.Sprintf("%s (%d partitions)", name, len(parts[name]))
		}
		for _, t := range parts[name] {
			sum.Deleted, sum.Stranded = sum.Deleted || t.Deleted, sum.Stranded+t.Stranded
			sum.DeletedMessages, sum.DeletedBytes = sum.DeletedMessages+t.DeletedMessages, sum.DeletedBytes+t.DeletedBytes
			for _, s := range t.Subscriptions {
				so := subscriptions[s.Name]
				subscriptions[s.Name] = preview.Subscription{
					Name: s.Name, Deleted: so.Deleted || s.Deleted, Dropped: so.Dropped + s.Dropped, DeadLettered: so.DeadLettered + s.DeadLettered, Repeated: so.Repeated + s.Repeated,
				}
			}
		}
		for _, name := range slices.Sorted(maps.Keys(subscriptions)) {
			sum.Subscriptions = append(sum.Subscriptions, subscriptions[name])
		}
		topics = append(topics, sum)
	}
	return topics
}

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
	topics := foldPartitions(effect.Topics)
	for _, t := range topics[:min(len(topics), maxRowsShown)] {
		var lost []string
		if t.DeletedBytes > 0 {
			lost = append(lost, fmt.Sprintf("%s (%s) removed", units.Counted(t.DeletedMessages, "message"), units.Roughly(float64(t.DeletedBytes))))
		}
		if t.Stranded > 0 {
			lost = append(lost, units.Counted(t.Stranded, "message")+" never sent on")
		}
		row(t.Name, "-", t.Deleted, lost...)
		for _, s := range t.Subscriptions {
			row(t.Name, s.Name, s.Deleted, fatesOf(s)...)
		}
	}
	if rows.Len() == 0 {
		return ""
	}
	text := "\n" + align("TOPIC\tSUBSCRIPTION\tEFFECT\n"+rows.String())
	if more := len(topics) - maxRowsShown; more > 0 {
		text += fmt.Sprintf("-o json lists %s.\n", units.Counted(more, "more topic"))
	}
	if len(effect.Topics) >= preview.MaxListed {
		text += fmt.Sprintf("Only the %d topics and partitions that lose most are listed.\n", preview.MaxListed)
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
