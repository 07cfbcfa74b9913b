package cli

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/units"
)

const transactionsPath = "/admin/v3/transactions"

func newTransaction() *cobra.Command {
	return newGroup("transaction", "See open transactions, and abort one", newTransactionList(), newTransactionShow(), newTransactionAbort())
}

type transactionMetadata struct {
	TxnID, Status, Owner     string
	OpenTimestamp, TimeoutAt int64
	ProducedPartitions       map[string]struct{}
	AckedPartitions          map[string]map[string]struct{}
}

// id is Pulsar's (1,2) as 1:2.
func (m transactionMetadata) id() string {
	return printable(strings.ReplaceAll(strings.Trim(m.TxnID, "()"), ",", ":"))
}

func (m transactionMetadata) times() (age, left string) {
	open := time.Since(time.UnixMilli(m.OpenTimestamp))
	if left = "-"; m.Status == "OPEN" {
		left = max(time.Duration(m.TimeoutAt)*time.Millisecond-open, 0).Round(time.Second).String()
	}
	return max(open, 0).Round(time.Second).String(), left
}

func (m transactionMetadata) topics() []string {
	all := slices.AppendSeq(slices.Collect(maps.Keys(m.ProducedPartitions)), maps.Keys(m.AckedPartitions))
	slices.Sort(all)
	return slices.Compact(all)
}

func (m transactionMetadata) data() fields {
	acknowledges := map[string][]string{}
	for topic, subscriptions := range m.AckedPartitions {
		acknowledges[topic] = slices.Sorted(maps.Keys(subscriptions))
	}
	return fields{
		"transaction": m.id(), "state": strings.ToLower(m.Status), "role": m.Owner, "openedAtMillis": m.OpenTimestamp, "timeoutMillis": m.TimeoutAt,
		"sendsTo": orNothing(slices.Sorted(maps.Keys(m.ProducedPartitions))), "acknowledges": acknowledges,
	}
}

func newTransactionList() *cobra.Command {
	var olderThan time.Duration
	command := &cobra.Command{
		Use:     "list",
		Short:   "List the transactions that are open, oldest first",
		Long:    "List the transactions that are open, oldest first, and those whose outcome a topic has yet to store.",
		Example: "  varve transaction list --older-than 1m",
		Args:    cobra.NoArgs,
	}
	command.Flags().Var(flagvalue.Duration(&olderThan, 0), "older-than", "leave out those that began since")
	return adminCommand(command, func(server admin, _ []string) (answer, error) {
		var open map[string]transactionMetadata
		if err := server.get(fmt.Sprintf("%s/slowTransactions/%d", transactionsPath, olderThan.Milliseconds()), &open); err != nil {
			return answer{}, err
		} else if len(open) == 0 {
			return answer{"No transaction is open.\n", []fields{}}, nil
		}
		var all []fields
		var text strings.Builder
		text.WriteString("TRANSACTION\tSTATE\tROLE\tAGE\tTIME LEFT\tTOPICS\n")
		for _, m := range slices.SortedFunc(maps.Values(open), func(a, b transactionMetadata) int {
			return cmp.Or(cmp.Compare(a.OpenTimestamp, b.OpenTimestamp), cmp.Compare(a.TxnID, b.TxnID))
		}) {
			all = append(all, m.data())
			age, left := m.times()
			topics := m.topics()
			if shown := 3; len(topics) > shown {
				topics = append(topics[:shown-1], fmt.Sprintf("%d more", len(topics)-shown+1))
			}
			fmt.Fprintf(&text, "%s\t%s\t%s\t%s\t%s\t%s\n", m.id(), printable(strings.ToLower(m.Status)), printable(cmp.Or(m.Owner, "-")), age, left, listed(topics))
		}
		return answer{align(text.String()), all}, nil
	})
}

func transactionPath(action, checkedID string) string {
	id, _ := entry.ParseTxnID(checkedID)
	return fmt.Sprintf("%s/%s/%d/%d", transactionsPath, action, id.Coordinator(), id.Sequence())
}

func newTransactionShow() *cobra.Command {
	return adminCommand(&cobra.Command{
		Use:     "show TRANSACTION",
		Short:   "Say how a transaction has ended, or what it has done so far",
		Example: "  varve transaction show 3:1886000000000000",
		Args:    takes(parsedBy(entry.ParseTxnID)),
	}, func(server admin, args []string) (answer, error) {
		m, err := server.transaction(args[0])
		if err != nil {
			return answer{}, err
		}
		return m.describe(), nil
	})
}

func (a admin) transaction(checkedID string) (m transactionMetadata, err error) {
	err = a.get(transactionPath("transactionMetadata", checkedID), &m)
	return m, err
}

func (m transactionMetadata) describe() answer {
	var text strings.Builder
	fmt.Fprintf(&text, "Transaction %s is %s.\n", m.id(), printable(strings.ToLower(m.Status)))
	if age, left := m.times(); m.OpenTimestamp != 0 {
		fmt.Fprintf(&text, "Role\t%s\nAge\t%s\nTime left\t%s\n", printable(cmp.Or(m.Owner, "-")), age, left)
	}
	for _, topic := range m.topics() {
		if _, sends := m.ProducedPartitions[topic]; sends {
			fmt.Fprintf(&text, "Sends to\t%s\n", printable(topic))
		}
		if subscriptions := m.AckedPartitions[topic]; len(subscriptions) > 0 {
			fmt.Fprintf(&text, "Acknowledges\t%s, for %s\n", printable(topic), listed(slices.Sorted(maps.Keys(subscriptions))))
		}
	}
	return answer{align(text.String()), m.data()}
}

func newTransactionAbort() *cobra.Command {
	return destructiveCommand(&cobra.Command{
		Use:     "abort TRANSACTION",
		Short:   "Abort a transaction now",
		Long:    "Abort a transaction now. What it has sent is never delivered, and what it has acknowledged is delivered again.",
		Example: "  varve transaction abort 3:1886000000000000",
		Args:    takes(parsedBy(entry.ParseTxnID)),
	}, func(server admin, args []string) (answer, error) {
		m, err := server.transaction(args[0])
		summary := []string{"Does nothing, since it is no longer open."}
		if m.Status == "OPEN" {
			summary = []string{
				fmt.Sprintf("Discards what it has sent to %s, never to be delivered.", units.Counted(len(m.ProducedPartitions), "topic")),
				fmt.Sprintf("Delivers again what it has acknowledged on %s.", units.Counted(len(m.AckedPartitions), "topic")),
			}
		}
		return forecast("aborting transaction "+args[0], summary...).followedBy("\n").and(m.describe()), err
	}, func(server admin, args []string) (answer, error) {
		return server.change(http.MethodPost, transactionPath("abortTransaction", args[0]), "", "Transaction %s is aborted.", args[0])
	})
}
