package system

import (
	"context"

	"github.com/varve-io/varve/bench/internal/cluster"
)

// VarveOneCopy is a cluster with one bookie. Beside `varve standalone` it shows what
// separate processes cost, apart from what more copies do.
func VarveOneCopy(binary string, settings PulsarSettings) System {
	return varveCluster("varve-1-copy", "one copy", binary, cluster.Layout{Bookies: 1, Quorum: "1/1/1"}, settings)
}

// VarveThreeCopies is a cluster with three bookies and the default quorum.
func VarveThreeCopies(binary string, settings PulsarSettings) System {
	return varveCluster("varve-3-copies", "three copies", binary, cluster.Layout{Bookies: 3}, settings)
}

func varveCluster(name, title, binary string, layout cluster.Layout, settings PulsarSettings) System {
	return System{
		Name: name, Title: title, Stores: true, Batched: []Mode{PulsarBatched}, Unbatched: PulsarUnbatched,
		Start: func(ctx context.Context, dir string) (*Server, error) {
			c, err := cluster.Start(ctx, cluster.Config{Layout: layout, Binary: binary, Dir: dir})
			if err != nil {
				return nil, err
			}
			return ServerOf(c, settings), nil
		},
	}
}

// ServerOf gives a cluster the stock client.
func ServerOf(c *cluster.Cluster, settings PulsarSettings) *Server {
	server := &Server{Processes: c, Client: pulsarClient{c.URL(), settings}, PulsarURL: c.URL()}
	for _, b := range c.Brokers {
		server.HTTPURLs = append(server.HTTPURLs, b.HTTPURL())
	}
	return server
}
