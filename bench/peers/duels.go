package main

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/varve-io/varve/bench/internal/flow"
	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/peer"
)

// duel is a peer's latency at a rate chosen for it and one of Varve's clients. Varve's side is still to be measured.
type duel struct {
	rivalry
	workload  flow.Workload
	perSecond int
	ofPeer    figures
}

// halfOfSlowerPeak goes by the rounds so far, and is zero unless both sides have been measured.
func (r *results) halfOfSlowerPeak(w flow.Workload, v rivalry) (perSecond int) {
	slower := min(r.rate(basisOf[w], v.varve()), r.rate(basisOf[w], v.peer))
	if math.IsNaN(slower) {
		return 0
	}
	return max(1, int(slower/2))
}

// beginDuels measures the peer once for each different rate.
func (s *session) beginDuels(ctx context.Context) (duels []duel, err error) {
	for _, w := range halfPeaks {
		atRate := map[int]figures{}
		for _, v := range latencyRivalries() {
			perSecond := s.results.halfOfSlowerPeak(w, v)
			if !s.wants(w) || v.peer.Peer != s.peer.Name || perSecond == 0 {
				continue
			}
			if atRate[perSecond] == nil {
				if atRate[perSecond], err = s.sendPaced(ctx, s.client(v.peer.Client), w, perSecond); err != nil {
					return nil, fmt.Errorf("%s: %w", w.Name, err)
				}
			}
			duels = append(duels, duel{v, w, perSecond, atRate[perSecond]})
		}
	}
	return duels, nil
}

// endDuels follows at once, on a new Varve, so that both sides have the same spell of the machine but not each other's noise.
func (c *comparison) endDuels(ctx context.Context, duels []duel) error {
	if len(duels) == 0 {
		return nil
	}
	varve := c.peers[slices.IndexFunc(c.peers, func(p peer.Peer) bool { return p.Name == peer.Varve })]
	return harness.InFreshDir(c.scratch, func(dir string) error {
		return c.withServer(ctx, varve, dir, func(ctx context.Context, s *session) error {
			for _, d := range duels {
				measured, err := s.sendPaced(ctx, s.client(d.client), d.workload, d.perSecond)
				if err != nil {
					return fmt.Errorf("%s on Varve with the %s client: %w", d.workload.Name, d.client, err)
				}
				measured[peerP50Millis], measured[peerP99Millis] = d.ofPeer[p50Millis], d.ofPeer[p99Millis]
				c.record(sample{cell: d.duelCell(d.workload), Figures: measured})
			}
			return nil
		})
	})
}

// client takes the name of one that has been measured.
func (s *session) client(name string) peer.Client {
	return s.peer.Clients[slices.IndexFunc(s.peer.Clients, func(c peer.Client) bool { return c.Name == name })]
}
