package cli

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/units"
)

func newCluster() *cobra.Command { return newGroup("cluster", "Look at a cluster", newClusterStatus()) }

type clusterStatus struct {
	Brokers []struct {
		PulsarAddress, HTTPAddress string
		Bundles                    int
		Draining                   bool
	}
	Bookies []struct {
		ID, Address, Rack string
		Live              bool
		FreeBytes         int64
	}
}

func newClusterStatus() *cobra.Command {
	var adminURL string
	command := &cobra.Command{
		Use:   "status",
		Short: "Show the brokers, their bundles, and the bookies",
		Args:  cobra.NoArgs,
		RunE: running(func(command *cobra.Command, _ []string) error {
			var status clusterStatus
			if err := callAdmin(command.Context(), http.MethodGet, adminURL, "/varve/cluster", "", &status); err != nil {
				return err
			}
			return status.print(command.OutOrStdout())
		}),
	}
	addAdminURLFlag(command, &adminURL)
	return command
}

func (s clusterStatus) print(out io.Writer) error {
	if len(s.Brokers)+len(s.Bookies) == 0 {
		_, err := fmt.Fprintln(out, "This is a standalone server, and it is up.")
		return err
	}
	var text strings.Builder
	text.WriteString("BROKER\tHTTP\tSTATE\tBUNDLES\n")
	for _, b := range s.Brokers {
		state := "up"
		if b.Draining {
			state = "stopping"
		}
		fmt.Fprintf(&text, "%s\t%s\t%s\t%d\n", b.PulsarAddress, b.HTTPAddress, state, b.Bundles)
	}
	text.WriteString("\nBOOKIE\tID\tSTATE\tFREE\tRACK\n")
	live := 0
	for _, b := range s.Bookies {
		state, free := "DOWN", ""
		if b.Live {
			live, state, free = live+1, "up", fmt.Sprintf("%.1f GiB", float64(b.FreeBytes)/float64(units.GiB))
		}
		fmt.Fprintf(&text, "%s\t%s\t%s\t%s\t%s\n", b.Address, b.ID, state, free, b.Rack)
	}
	fmt.Fprintf(&text, "\nBrokers up: %d. Bookies up: %d of %d.\n", len(s.Brokers), live, len(s.Bookies))

	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	if _, err := io.WriteString(table, text.String()); err != nil {
		return err
	}
	return table.Flush()
}
