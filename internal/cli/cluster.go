package cli

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/units"
)

func newCluster() *cobra.Command {
	return newGroup("cluster", "Look at a cluster as a whole, and end its upgrade", newClusterStatus(), newClusterFinalize())
}

const clusterStatusPath = "/varve/cluster"

type clusterStatus struct {
	Brokers []struct {
		PulsarAddress, HTTPAddress, State string
		Bundles, Topics                   int
		Load                              int64
	}
	Bundles []struct{ Name, Owner string }
	Bookies []struct {
		ID, Address, Rack, Group, Standing string
		Live, ReadOnly                     bool
		FreeBytes                          int64
	}
	Problems []string
}

func newClusterStatus() *cobra.Command {
	var (
		withBundles bool
		node        string
	)
	command := adminCommand(&cobra.Command{
		Use:     "status",
		Short:   "Show the brokers, their bundles, the bookies, and what is wrong",
		Example: "  varve cluster status\n  varve cluster status --safe-to-stop d:3181 && ssh d systemctl stop varve-bookie",
		Args:    cobra.NoArgs,
	}, func(server admin, _ []string) (answer, error) {
		if node != "" {
			return server.safeToStop(node)
		}
		var status verbatim[clusterStatus]
		if err := server.get(clusterStatusPath, &status); err != nil {
			return answer{}, err
		}
		return answer{align(status.part.describe(withBundles)), status}, nil
	})
	command.Flags().BoolVar(&withBundles, "bundles", false, "list each bundle and its owner")
	command.Flags().Var(flagvalue.Text(&node, "node", func(name string) error { return names.CheckText("node", name) }),
		"safe-to-stop", "exit with 0 only if this bookie, broker or member of etcd, or all on this host, can be stopped now")
	return command
}

func (a admin) safeToStop(node string) (answer, error) {
	var verdict struct{ Nodes, Risks []string }
	if err := a.get("/varve/safe-to-stop/"+url.PathEscape(node), &verdict); err != nil {
		return answer{}, err
	}
	nodes, text := printable(strings.Join(verdict.Nodes, ", ")), ""
	data := fields{"safe": len(verdict.Risks) == 0, "nodes": orNothing(verdict.Nodes), "risks": orNothing(verdict.Risks)}
	if len(verdict.Risks) == 0 {
		return answer{fmt.Sprintf("It is safe to stop %s.\n", nodes), data}, nil
	}
	for _, risk := range verdict.Risks {
		text += "- " + printable(risk) + "\n"
	}
	return answer{text, data}, fmt.Errorf("it is not safe to stop %s now", nodes)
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
	text.WriteString("\nBOOKIE\tID\tSTATE\tFREE\tRACK\tGROUP\n")
	for _, b := range s.Bookies {
		state, free := "down", ""
		if b.Live {
			bookiesUp, state, free = bookiesUp+1, "up", fmt.Sprintf("%.1f GiB", float64(b.FreeBytes)/float64(units.GiB))
		}
		if b.ReadOnly {
			state = "read-only"
		}
		if b.Standing != "" {
			state += ", " + b.Standing
		}
		fmt.Fprintf(&text, "%s\t%s\t%s\t%s\t%s\t%s\n", b.Address, b.ID, state, free, printable(cmp.Or(b.Rack, "-")), printable(cmp.Or(b.Group, "-")))
	}
	fmt.Fprintf(&text, "\nBrokers up: %d. Bookies up: %d of %d. %s", brokersUp, bookiesUp, len(s.Bookies), verdict)
	return text.String()
}
