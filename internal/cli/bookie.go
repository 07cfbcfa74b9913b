package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/cli/progress"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/units"
	"github.com/varve-io/varve/metastore"
)

// repairPatience is how long a command sits out a broker's failures. The work itself goes on.
const repairPatience = 30 * time.Second

func isBookie(name string) error { return names.CheckText("bookie", name) }

// awaitRepair shows progress until the work is over. check says how many bytes are left, and whether it is.
func (a admin) awaitRepair(out io.Writer, check func(repairStatus) (left int64, over bool, err error)) (repairStatus, error) {
	bar, lastWell := progress.NewBar(out, 0), time.Now()
	defer bar.End()
	for {
		asked := time.Now()
		status, err := a.repairStatus()
		switch {
		case a.ctx.Err() != nil:
			return status, fmt.Errorf("%w; the work goes on, and this command picks it up again", context.Cause(a.ctx))
		case err == nil:
			left, over, err := check(status)
			if lastWell = time.Now(); over {
				left = 0
			}
			if left > 0 || bar.HasBegun() {
				bar.Show(left)
			}
			if over || err != nil {
				return status, err
			}
		case time.Since(lastWell) > repairPatience:
			return status, fmt.Errorf("%w; the work goes on, and this command picks it up again", err)
		}
		// Each answer takes a survey of all ledgers.
		metastore.Sleep(a.ctx, max(progress.Every, 4*time.Since(asked)))
	}
}

func newBookieDecommission() *cobra.Command {
	var cancel, giveUp, noWait bool
	command := &cobra.Command{
		Use:   "decommission BOOKIE",
		Short: "Copy a bookie's ledgers to the others, so that it can go for good",
		Long: `Copy a bookie's ledgers to the others, so that it can go for good. BOOKIE is its address or id,
and it may be running or dead. The work goes on if this command is stopped; run it again to watch.
A bookie that does not answer is waited for while it may have the only copy of any entry. With
--give-up it is waited for only until it has stopped, and the command exits with 1 if some entries
have no copy left.`,
		Example: "  varve bookie decommission d:3181",
		Args:    takes(isBookie),
	}
	command.Flags().BoolVar(&cancel, "cancel", false, "take it back into use")
	command.Flags().BoolVar(&noWait, "no-wait", false, "return once it has begun")
	command.Flags().BoolVar(&giveUp, "give-up", false, "if it does not answer, go on without what only it has")
	command.MarkFlagsMutuallyExclusive("cancel", "no-wait")
	command.MarkFlagsMutuallyExclusive("cancel", "give-up")
	return destructiveCommand(command, func(server admin, args []string) (answer, error) {
		return server.foreseeDecommission(args[0], cancel)
	}, func(server admin, args []string) (answer, error) {
		path, name := "/varve/bookies/"+url.PathEscape(args[0])+"/decommission", printable(args[0])
		if cancel {
			return server.change(http.MethodDelete, path, "", "Bookie %s is in use again.", name)
		}
		var bookie repairedBookie
		if err := server.call(http.MethodPost, path+"?giveUp="+strconv.FormatBool(giveUp), "", &bookie); err != nil {
			return answer{}, err
		} else if noWait {
			return said("Bookie %s is being emptied.", name), nil
		}
		begun, waiting := false, ""
		status, err := server.awaitRepair(command.ErrOrStderr(), func(s repairStatus) (int64, bool, error) {
			i := slices.IndexFunc(s.Bookies, func(b repairedBookie) bool { return b.ID == bookie.ID })
			if i < 0 {
				return 0, true, nil
			}
			if bookie = s.Bookies[i]; begun && !bookie.Leaving {
				return bookie.BytesToMove, false, errors.New("the decommissioning has been cancelled")
			}
			if begun = bookie.Leaving; bookie.Waiting != waiting && bookie.Waiting != "" {
				command.PrintErrf("Waiting: %s.\n", printable(bookie.Waiting))
			}
			waiting = bookie.Waiting
			return bookie.BytesToMove, bookie.Retired, nil
		})
		if err != nil {
			return answer{}, err
		}
		if len(status.Losses) > 0 && !bookie.Answers {
			return said("Bookie %s is decommissioned. Keep its disk: it may have what is missing.", name).followedBy(align(status.describeLosses())).with("repair", status.whole), status.errLoss()
		} else if status.AwaitsRelease && !bookie.Answers {
			return said("Bookie %s is decommissioned. Keep its disk until `varve repair release`: it may have entries that etcd has forgotten.", name), nil
		}
		return said("Bookie %s is decommissioned, and can be stopped and wiped.", name), nil
	})
}

func (a admin) foreseeDecommission(name string, cancel bool) (answer, error) {
	status, err := a.repairStatus()
	at := slices.IndexFunc(status.Bookies, func(b repairedBookie) bool { return b.ID == name || b.Address == name })
	switch {
	case err != nil:
		return answer{}, err
	case at < 0:
		return answer{}, coded(exitNotFound, fmt.Errorf("there is no bookie %s; `varve cluster status` lists them", printable(name)))
	case cancel:
		return forecast("taking bookie "+printable(name)+" back into use", "Lets it take new ledgers again. Nothing is lost."), nil
	}
	b := status.Bookies[at]
	summary := []string{fmt.Sprintf("Copies its %s to the other bookies, and then retires it for good. That is refused if too few would remain.", units.Counted(b.Ledgers, "ledger"))}
	foreseen := ""
	if !b.Answers && len(status.Losses) > 0 {
		summary, foreseen = append(summary, "It does not answer, and may have the only copies of entries that are missing. Without --give-up, it is waited for."), align(status.describeLosses())
	} else if !b.Answers && status.AwaitsRelease {
		summary = append(summary, "It does not answer, and may keep entries that etcd has forgotten. Without --give-up, it is waited for until `varve repair release`.")
	}
	return forecast("decommissioning bookie "+printable(name), summary...).followedBy(foreseen).with("ledgers", b.Ledgers).with("heldBytes", b.HeldBytes), nil
}

func newBookieRebalance() *cobra.Command {
	var cancel, noWait bool
	command := &cobra.Command{
		Use:     "rebalance",
		Short:   "Move closed ledgers until the bookies' disks are evenly full",
		Long:    "Move closed ledgers until the bookies' disks are evenly full, as far as racks and groups allow. The work goes on if this command is stopped.",
		Example: "  varve bookie rebalance",
		Args:    cobra.NoArgs,
	}
	command.Flags().BoolVar(&cancel, "cancel", false, "stop, and leave what has moved where it is")
	command.Flags().BoolVar(&noWait, "no-wait", false, "return once it has begun")
	return adminCommand(command, func(server admin, _ []string) (answer, error) {
		if cancel {
			return server.change(http.MethodDelete, "/varve/rebalance", "", "The rebalance is stopped.")
		}
		if begun, err := server.change(http.MethodPost, "/varve/rebalance", "", "The rebalance has begun."); err != nil || noWait {
			return begun, err
		}
		status, err := server.awaitRepair(command.ErrOrStderr(), func(s repairStatus) (int64, bool, error) { return s.UnevenBytes, !s.Rebalancing, nil })
		if err != nil {
			return answer{}, err
		}
		return status.after(said("The disks are as even as closed ledgers can make them.")), nil
	})
}

func newBookieScrub() *cobra.Command {
	var noWait bool
	command := &cobra.Command{
		Use:     "scrub [BOOKIE]",
		Short:   "Check now all that a bookie holds, or that every one does",
		Long:    "Check now, at full speed, all that a bookie holds, or that every one does. Damaged entries are repaired from good copies. It exits with 1 if any has none.",
		Example: "  varve bookie scrub d:3181",
		Args:    mayTake(isBookie),
	}
	command.Flags().BoolVar(&noWait, "no-wait", false, "return once it has begun")
	return adminCommand(command, func(server admin, args []string) (answer, error) {
		var asked []repairedBookie
		if err := server.call(http.MethodPost, "/varve/scrub?bookie="+url.QueryEscape(cmp.Or(args...)), "", &asked); err != nil {
			return answer{}, err
		} else if noWait {
			return said("Scrubbing %s.", units.Counted(len(asked), "bookie")), nil
		}
		status, err := server.awaitRepair(command.ErrOrStderr(), func(s repairStatus) (left int64, over bool, err error) {
			for _, b := range s.Bookies {
				if !slices.ContainsFunc(asked, func(a repairedBookie) bool { return a.ID == b.ID }) {
					continue
				}
				if left += b.ScrubBytesLeft; !b.Answers {
					err = fmt.Errorf("bookie %s has stopped answering", cmp.Or(b.Address, b.ID))
				}
			}
			return left, left == 0 && err == nil, err
		})
		if err == nil {
			status, err = server.repairStatus() // The last may have been under way as the scrub ended.
		}
		if err != nil {
			return answer{}, err
		}
		return status.after(said("Scrubbed %s.", units.Counted(len(asked), "bookie"))), status.errLoss()
	})
}

// noGroup is Pulsar's name for that.
const noGroup = "default"

func newBookieSetGroup() *cobra.Command {
	var rack string
	command := adminCommand(&cobra.Command{
		Use:   "set-group BOOKIE GROUP",
		Short: "Put a bookie in a group, which the bookie-affinity policy can name",
		Long: `Put a bookie in a group, which the bookie-affinity policy can name. BOOKIE is its
address or id. The group ` + noGroup + ` is none. Ledgers that are written already stay where they are.`,
		Example: "  varve bookie set-group a:3181 ssd",
		Args:    takes(isBookie, func(name string) error { return names.CheckIdentifier("group", name) }),
	}, func(server admin, args []string) (answer, error) {
		now := "group " + args[1]
		if args[1] == noGroup {
			now = "no group"
		}
		path := "/admin/v2/bookies/racks-info/" + url.PathEscape(args[0]) + "?group=" + url.QueryEscape(args[1])
		return server.change(http.MethodPost, path, asJSON(map[string]string{"rack": rack}), "Bookie %s is in %s.", printable(args[0]), now)
	})
	command.Flags().Var(flagvalue.Text(&rack, "name", func(name string) error { return names.CheckText("rack", name) }),
		"rack", "a rack in place of the bookie's own, to which it otherwise goes back")
	return command
}
