package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/units"
	"github.com/varve-io/varve/metastore"
)

const memberHelp = "MEMBER is a name, an id, an address or a host, as `varve metastore member list` shows them."

func newMember() *cobra.Command {
	return newGroup("member", "List, add, remove and replace the members of etcd", newMemberList(), newMemberAdd(), newMemberRemove(), newMemberReplace())
}

func memberCommand(command *cobra.Command, run func(ctx context.Context, etcd *metastore.Etcd, args []string) (string, error)) *cobra.Command {
	var access etcdAccess
	addEtcdFlag(command, &access.endpoints)
	access.addTLSFlags(command)
	command.RunE = running(func(command *cobra.Command, args []string) error {
		return access.with(command.Context(), func(etcd *metastore.Etcd) error {
			output, err := run(command.Context(), etcd, args)
			_, printErr := io.WriteString(command.OutOrStdout(), output)
			return cmp.Or(err, printErr)
		})
	})
	return command
}

func newMemberList() *cobra.Command {
	return memberCommand(&cobra.Command{
		Use: "list", Short: "Show the members, which of them answer, and their sizes", Args: cobra.NoArgs,
	}, func(ctx context.Context, etcd *metastore.Etcd, _ []string) (string, error) {
		health, err := etcd.Health(ctx)
		if err != nil {
			return "", err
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
		return text, nil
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
	}, func(ctx context.Context, etcd *metastore.Etcd, args []string) (string, error) {
		if err := etcd.AddMember(ctx, args[0]); err != nil {
			return "", err
		}
		return howToStart(ctx, etcd, args[0], "")
	})
}

func newMemberRemove() *cobra.Command {
	return memberCommand(&cobra.Command{
		Use:   "remove MEMBER",
		Short: "Take a member out for good",
		Long:  "Take a member out for good, unless those that are left would be no majority.\n" + memberHelp,
		Args:  takes(notEmpty),
	}, func(ctx context.Context, etcd *metastore.Etcd, args []string) (string, error) {
		member, err := etcd.RemoveMember(ctx, args[0])
		if err != nil {
			return "", err
		}
		return fmt.Sprintf("Member %s is removed. Take its address out of --members and --etcd.\n", printable(member.Label())), nil
	})
}

func newMemberReplace() *cobra.Command {
	return memberCommand(&cobra.Command{
		Use:   "replace MEMBER [PEER-ADDR]",
		Short: "Put a new member in the place of a dead one",
		Long: "Put a new member in the place of one that is dead or has lost its data, at the same peer\n" +
			"address or another, and say how to start it.\n" + memberHelp,
		Example: "  varve metastore member replace c:2380 --etcd a:2379,b:2379",
		Args: func(command *cobra.Command, args []string) error {
			if len(args) == 1 {
				return notEmpty(args[0])
			}
			return takes(notEmpty, isPeerAddress)(command, args)
		},
	}, func(ctx context.Context, etcd *metastore.Etcd, args []string) (string, error) {
		address := cmp.Or(args[1:]...)
		old, err := etcd.ReplaceMember(ctx, args[0], address)
		if err != nil {
			return "", err
		}
		return howToStart(ctx, etcd, cmp.Or(address, old.PeerAddress()), old.ID)
	})
}

func isPeerAddress(text string) error {
	if err := checkAddress(text); err != nil {
		return err
	}
	if host, _, _ := net.SplitHostPort(text); host == "" || net.ParseIP(host).IsUnspecified() || strings.ContainsAny(host, " ,=/") {
		return fmt.Errorf("%s is not an address at which the other members can reach one", names.Quote(text))
	}
	return nil
}

// howToStart leaves out a member that has just been removed, which the one asked may still list.
func howToStart(ctx context.Context, etcd *metastore.Etcd, address, removedID string) (string, error) {
	health, err := etcd.Health(ctx)
	if err != nil {
		return "", fmt.Errorf("%s is added, and the members cannot be listed: %w", address, err)
	}
	members := []string{address}
	for _, m := range health.Members {
		if m.ID != removedID {
			members = append(members, m.PeerAddress())
		}
	}
	slices.Sort(members)
	return fmt.Sprintf(`A place is ready for %s. Start varve metastore there with an empty --data-dir and

  --advertised-peer-addr %[1]s --members %s

It takes its vote once it has caught up. If its address is new, bring --members and --etcd up to date everywhere.
`, address, printable(strings.Join(slices.Compact(members), ","))), nil
}
