package cli

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/cli/progress"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/units"
)

type compactionStatus struct {
	Status, LastError               string
	Values, Bytes, UncompactedBytes int64
}

func newTopicCompact() *cobra.Command {
	var noWait, drop bool
	command := &cobra.Command{
		Use:   "compact TOPIC",
		Short: "Keep the last value of each key, for readers that ask for it",
		Long: `Bring a topic's compacted view up to date: the last value of each key, which readers get with
--compacted. That goes on if this command is stopped, or the topic moves. No message is
deleted by it, and from then on retention deletes none that has yet to be compacted.`,
		Example: "  varve topic compact prices\n  varve consume prices --compacted --from earliest --exit-at-end",
		Args:    takes(isTopic),
	}
	command.Flags().BoolVar(&noWait, "no-wait", false, "return once it has begun")
	command.Flags().BoolVar(&drop, "drop", false, "delete the view instead, with any value that only it has")
	command.MarkFlagsMutuallyExclusive("no-wait", "drop")
	return destructiveCommand(command, func(server admin, args []string) (answer, error) {
		topic, status := checkedTopic(args[0]), compactionStatus{}
		err := server.get(topicPath(topic)+"/compaction", &status)
		if !drop {
			return forecast(fmt.Sprint("compacting ", topic), "Reads "+units.Roughly(float64(status.UncompactedBytes))+" into its view, and deletes no message."), err
		}
		return forecast(fmt.Sprint("dropping the compacted view of ", topic),
			fmt.Sprintf("Deletes %s (%s). Those whose messages retention has removed are lost for good.", units.Counted(status.Values, "value"), units.Roughly(float64(status.Bytes))),
			"Lets retention remove messages that have yet to be compacted.").with("values", status.Values).with("bytes", status.Bytes), err
	}, func(server admin, args []string) (answer, error) {
		topic := checkedTopic(args[0])
		if drop {
			return server.change(http.MethodDelete, topicPath(topic)+"/compaction", "", "%v has no compacted view.", topic)
		}
		if began, err := server.change(http.MethodPut, topicPath(topic)+"/compaction", "", "Compacting %v.", topic); err != nil || noWait {
			return began, err
		}
		status, err := server.awaitCompaction(topic, command)
		if err != nil {
			return answer{}, fmt.Errorf("%w; the server keeps trying, and `varve topic stats` shows how that goes", err)
		}
		return said("Compacted %v to %s in %s.", topic, units.Counted(status.Values, "value"), units.Roughly(float64(status.Bytes))).
			with("values", status.Values).with("bytes", status.Bytes), nil
	})
}

func (a admin) awaitCompaction(topic names.Topic, command *cobra.Command) (status compactionStatus, err error) {
	var bar *progress.Bar
	began, lastWell := time.Now(), time.Now()
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, progress.Every) {
		if err = a.get(topicPath(topic)+"/compaction", &status); err == nil && status.Status == "ERROR" {
			err = errors.New(printable(status.LastError))
		}
		switch {
		case err == nil && status.Status != "RUNNING":
			if bar != nil {
				bar.Show(0)
			}
			return status, nil
		case err == nil:
			lastWell = time.Now()
		case time.Since(lastWell) > offloadPatience || a.ctx.Err() != nil:
			return status, err
		}
		if bar == nil && time.Since(began) > progress.QuickWork && status.UncompactedBytes > 0 {
			bar = progress.NewBar(command.ErrOrStderr(), status.UncompactedBytes)
			defer bar.End()
		} else if bar != nil {
			bar.Show(status.UncompactedBytes)
		}
		time.Sleep(pause)
	}
}
