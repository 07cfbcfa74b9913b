package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/units"
	"github.com/varve-io/varve/metastore"
)

const memberHelp = "MEMBER is a name, an id, an address or a host, as `varve metastore member list` shows them."

func newMember() *cobra.Command {
	return newGroup("member", "List, add, remove and replace the members of etcd", newMemberList(), newMemberAdd(), newMemberRemove(), newMemberReplace())
}

func memberCommand(command *cobra.Command, run func(ctx context.Context, etcd *metastore.Etcd, args []string) (answer, error)) *cobra.Command {
	var access etcdAccess
	addEtcdFlag(command, &access.endpoints)
	access.addTLSFlags(command)
	return answering(command, func(command *cobra.Command, args []string) (result answer, _ error) {
		err := access.with(command.Context(), func(etcd *metastore.Etcd) (err error) {
			result, err = run(command.Context(), etcd, args)
			return err
		})
		return result, err
	})
}

func newMemberList() *cobra.Command {
	return memberCommand(&cobra.Command{
		Use: "list", Short: "Show the members, which of them answer, and their sizes", Example: "  varve metastore member list --etcd a:2379,b:2379,c:2379", Args: cobra.NoArgs,
	}, func(ctx context.Context, etcd *metastore.Etcd, _ []string) (answer, error) {
		health, err := etcd.Health(ctx)
		if err != nil {
			return answer{}, err
		}
		text := "MEMBER\tID\tCLIENTS\tSTATE\tSIZE\tIN USE\tQUOTA\n"
		for _, m := range health.Members {
			sizes := "-\t-\t-"
			if m.Answers {
				sizes = strings.Join([]string{units.Roughly(float64(m.Bytes)), units.Roughly(float64(m.UsedBytes)), units.Roughly(float64(m.QuotaBytes))}, "\t")
			}
			if m.QuotaAssumed {
				sizes += ", assumed"
			}
			text += fmt.Sprintf("%s\t%s\t%s\t%s\t%s\n", printable(m.Label()), m.ID, listed(m.ClientURLs), stateOf(m), sizes)
		}
		votes, voters := health.Votes()
		text = align(text) + fmt.Sprintf("\nAt work: %d of %d. A majority is %d.\n", votes, voters, voters/2+1)
		if len(health.Alarms) > 0 {
			text += "Alarms: " + listed(health.Alarms) + ".\n"
		}
		return answer{text, health}, nil
	})
}

func stateOf(m metastore.Member) string {
	switch {
	case !m.Answers && len(m.ClientURLs) == 0:
		return "not started"
	case !m.Answers:
		return "down"
	case m.Learner:
		return "catching up"
	case m.Leader:
		return "leader"
	case !m.HasLeader:
		return "no leader"
	}
	return "up"
}

func newMemberAdd() *cobra.Command {
	return memberCommand(&cobra.Command{
		Use:     "add PEER-ADDR",
		Short:   "Make a place for a new member",
		Long:    "Make a place for a new member, and say how to start it. It has no vote until it has caught up.",
		Example: "  varve metastore member add d:2380 --etcd a:2379,b:2379,c:2379",
		Args:    takes(isPeerAddress),
	}, func(ctx context.Context, etcd *metastore.Etcd, args []string) (answer, error) {
		if err := etcd.AddMember(ctx, args[0]); err != nil {
			return answer{}, err
		}
		return howToStart(ctx, etcd, args[0], "")
	})
}

func newMemberRemove() *cobra.Command {
	command := &cobra.Command{
		Use:     "remove MEMBER",
		Short:   "Take a member out for good",
		Long:    "Take a member out for good, unless those that are left would be no majority.\n" + memberHelp,
		Example: "  varve metastore member remove c:2380 --etcd a:2379,b:2379 --dry-run",
		Args:    takes(flagvalue.NotEmpty),
	}
	addDryRunFlag(command)
	return memberCommand(command, func(ctx context.Context, etcd *metastore.Etcd, args []string) (answer, error) {
		if isDryRun(command) {
			return foreseeRemoval(ctx, etcd, args[0], false)
		}
		member, err := etcd.RemoveMember(ctx, args[0])
		if err != nil {
			return answer{}, err
		}
		return said("Member %s is removed. Take its address out of --members and --etcd.", printable(member.Label())), nil
	})
}

func foreseeRemoval(ctx context.Context, etcd *metastore.Etcd, node string, replacing bool) (answer, error) {
	health, err := etcd.Health(ctx)
	named := health.Named(node)
	if err != nil {
		return answer{}, err
	} else if len(named) != 1 {
		return answer{}, fmt.Errorf("%q names %d members, not one; `varve metastore member list` shows them", node, len(named))
	}
	member := named[0]
	votes, voters := health.Votes(member)
	if !member.Learner {
		voters--
	}
	switch label := printable(member.Label()); {
	case !health.HasQuorum():
		return answer{}, errors.New("it would be refused: no majority of the members is at work")
	case replacing && member.Answers:
		return answer{}, fmt.Errorf("it would be refused: %s is running; stop it first", label)
	case 2*votes <= voters:
		return answer{}, fmt.Errorf("it would be refused: without %s, %d of %d members would answer, which is no majority", label, votes, voters)
	default:
		return forecast("taking member "+label+" out", "Retires its identity for good, so its data directory cannot be used again.",
			fmt.Sprintf("Leaves %d of %d members at work, of which %d may fail.", votes, voters, votes-voters/2-1),
		).with("id", member.ID).with("votesLeft", votes).with("votersLeft", voters), nil
	}
}

func newMemberReplace() *cobra.Command {
	command := &cobra.Command{
		Use:   "replace MEMBER [PEER-ADDR]",
		Short: "Put a new member in the place of a dead one",
		Long: "Put a new member in the place of one that is dead or has lost its data, at the same peer\n" +
			"address or another, and say how to start it.\n" + memberHelp,
		Example: "  varve metastore member replace c:2380 --etcd a:2379,b:2379",
		Args: func(command *cobra.Command, args []string) error {
			if len(args) == 1 {
				return flagvalue.NotEmpty(args[0])
			}
			return takes(flagvalue.NotEmpty, isPeerAddress)(command, args)
		},
	}
	addDryRunFlag(command)
	return memberCommand(command, func(ctx context.Context, etcd *metastore.Etcd, args []string) (answer, error) {
		if isDryRun(command) {
			return foreseeRemoval(ctx, etcd, args[0], true)
		}
		address := cmp.Or(args[1:]...)
		old, err := etcd.ReplaceMember(ctx, args[0], address)
		if err != nil {
			return answer{}, err
		}
		return howToStart(ctx, etcd, cmp.Or(address, old.PeerAddress()), old.ID)
	})
}

func isPeerAddress(text string) error {
	if err := flagvalue.CheckAddress(text); err != nil {
		return err
	}
	if host, _, _ := net.SplitHostPort(text); host == "" || net.ParseIP(host).IsUnspecified() || strings.ContainsAny(host, " ,=/") {
		return fmt.Errorf("%s is not an address at which the other members can reach one", names.Quote(text))
	}
	return nil
}

// howToStart leaves out a member that has just been removed, which the one asked may still list.
func howToStart(ctx context.Context, etcd *metastore.Etcd, address, removedID string) (answer, error) {
	health, err := etcd.Health(ctx)
	if err != nil {
		return answer{}, fmt.Errorf("%s is added, and the members cannot be listed: %w", address, err)
	}
	members := []string{address}
	for _, m := range health.Members {
		if m.ID != removedID {
			members = append(members, m.PeerAddress())
		}
	}
	slices.Sort(members)
	members = slices.Compact(members)
	return answer{fmt.Sprintf(`A place is ready for %s. Start varve metastore there with an empty --data-dir and

  --advertised-peer-addr %[1]s --members %s

It takes its vote once it has caught up. If its address is new, bring --members and --etcd up to date everywhere.
`, address, printable(strings.Join(members, ","))), fields{"peerAddress": address, "members": members}}, nil
}
