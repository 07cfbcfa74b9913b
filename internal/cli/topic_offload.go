package cli

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/cli/progress"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/units"
)

const (
	// offloadPatience is how long the command sits out a store's failures, or a broker's. The offload itself goes on.
	offloadPatience = 15 * time.Second
)

func newTopicOffload() *cobra.Command {
	var (
		keep   int64
		noWait bool
	)
	command := &cobra.Command{
		Use:   "offload TOPIC",
		Short: "Move a topic's ledgers to the offload store now",
		Long: `Move a topic's ledgers to the offload store now, whatever its thresholds are. That goes on
if this command is stopped, or the topic moves. The bookies' copies go after the offload-lag.`,
		Example: "  varve topic offload orders --keep 10GiB",
		Args:    takes(isTopic),
	}
	command.Flags().Var(flagvalue.Size(&keep, 0), "keep", "leave at least this much of each partition's newest data")
	command.Flags().BoolVar(&noWait, "no-wait", false, "return once it has begun")
	return adminCommand(command, func(server admin, args []string) (answer, error) {
		topic := checkedTopic(args[0])
		parts, err := server.parts(topic)
		var total int64
		for i := 0; i < len(parts) && err == nil; i++ {
			var bytes int64
			bytes, err = server.startOffload(parts[i], keep)
			total += bytes
		}
		switch {
		case err != nil:
			return answer{}, err
		case total == 0:
			return said("%v has nothing to offload.", topic).with("bytes", total), nil
		case noWait:
			return said("Offloading %s of %v.", units.Roughly(float64(total)), topic).with("bytes", total), nil
		}
		if err := server.awaitOffload(parts, progress.NewBar(command.ErrOrStderr(), total)); err != nil {
			return answer{}, fmt.Errorf("%w; the server keeps trying, and `varve topic stats` shows how that goes", err)
		}
		return said("Offloaded %s of %v.", units.Roughly(float64(total)), topic).with("bytes", total), nil
	})
}

// startOffload returns how much that is.
func (a admin) startOffload(topic names.Topic, keep int64) (bytes int64, err error) {
	var stats struct {
		TotalSize int64
		Ledgers   []struct {
			LedgerID  entry.LedgerID
			Size      int64
			Offloaded bool
		}
	}
	if err := a.get(topicPath(topic)+"/internalStats", &stats); err != nil {
		return 0, err
	}
	before, left := entry.ID{Ledger: math.MaxInt64}, stats.TotalSize
	for _, ledger := range stats.Ledgers {
		if left -= ledger.Size; left < keep {
			before.Ledger = ledger.LedgerID
			break
		} else if !ledger.Offloaded {
			bytes += ledger.Size
		}
	}
	if keep > 0 && len(stats.Ledgers) == 0 {
		before.Ledger = 0
	}
	return bytes, a.call(http.MethodPut, topicPath(topic)+"/offload", idJSON(before), nil)
}

func (a admin) awaitOffload(parts []names.Topic, bar *progress.Bar) error {
	defer bar.End()
	remaining, lastWell := map[names.Topic]int64{}, time.Now()
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, progress.Every) {
		var left int64
		var failure error
		for _, part := range parts {
			if bytes, known := remaining[part]; !known || bytes > 0 {
				var status struct {
					Status, LastError string
					RemainingBytes    int64
				}
				if err := a.get(topicPath(part)+"/offload", &status); err != nil {
					failure = cmp.Or(failure, err)
				} else if remaining[part] = status.RemainingBytes; status.Status == "ERROR" {
					failure = cmp.Or(failure, fmt.Errorf("%s", printable(status.LastError)))
				}
			}
			left += remaining[part]
		}
		if bar.Show(left); failure == nil && left == 0 {
			return nil
		} else if failure == nil {
			lastWell = time.Now()
		} else if time.Since(lastWell) > offloadPatience || a.ctx.Err() != nil {
			return failure
		}
		time.Sleep(pause)
	}
}
