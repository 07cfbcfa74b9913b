package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/units"
)

func newCluster() *cobra.Command { return newGroup("cluster", "Look at a cluster", newClusterStatus()) }

type clusterStatus struct {
	Brokers []struct {
		PulsarAddress, HTTPAddress, State string
		Bundles, Topics                   int
		Load                              int64
	}
	Bundles []struct{ Name, Owner string }
	Bookies []struct {
		ID, Address, Rack string
		Live              bool
		FreeBytes         int64
	}
	Problems []string
}

func newClusterStatus() *cobra.Command {
	var withBundles bool
	command := adminCommand(&cobra.Command{
		Use:   "status",
		Short: "Show the brokers, their bundles, the bookies, and what is wrong",
		Args:  cobra.NoArgs,
	}, func(server admin, _ []string) (string, error) {
		var status clusterStatus
		if err := server.get("/varve/cluster", &status); err != nil {
			return "", err
		}
		return align(status.describe(withBundles)), nil
	})
	command.Flags().BoolVar(&withBundles, "bundles", false, "list each bundle and its owner")
	return command
}

// describe separates columns by tabs.
func (s clusterStatus) describe(withBundles bool) string {
	verdict := "Healthy.\n"
	if len(s.Problems) > 0 {
		verdict = "NOT HEALTHY:\n- " + strings.Join(s.Problems, "\n- ") + "\n"
	}
	if len(s.Brokers) == 0 {
		return "This is a standalone server. " + verdict
	}
	var text strings.Builder
	text.WriteString("BROKER\tHTTP\tSTATE\tBUNDLES\tTOPICS\tLOAD\n")
	brokersUp, bookiesUp := 0, 0
	for _, b := range s.Brokers {
		if b.State == "up" {
			brokersUp++
		}
		fmt.Fprintf(&text, "%s\t%s\t%s\t%d\t%d\t%.1f MiB/s\n", b.PulsarAddress, b.HTTPAddress, b.State, b.Bundles, b.Topics, float64(b.Load)/float64(units.MiB))
	}
	if withBundles {
		text.WriteString("\nBUNDLE\tOWNER\n")
		for _, b := range s.Bundles {
			fmt.Fprintf(&text, "%s\t%s\n", b.Name, cmp.Or(b.Owner, "none until it is used"))
		}
	}
	text.WriteString("\nBOOKIE\tID\tSTATE\tFREE\tRACK\n")
	for _, b := range s.Bookies {
		state, free := "down", ""
		if b.Live {
			bookiesUp, state, free = bookiesUp+1, "up", fmt.Sprintf("%.1f GiB", float64(b.FreeBytes)/float64(units.GiB))
		}
		fmt.Fprintf(&text, "%s\t%s\t%s\t%s\t%s\n", b.Address, b.ID, state, free, b.Rack)
	}
	fmt.Fprintf(&text, "\nBrokers up: %d. Bookies up: %d of %d. %s", brokersUp, bookiesUp, len(s.Bookies), verdict)
	return text.String()
}
