package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/host"
	"github.com/varve-io/varve/bench/internal/markdown"
)

// cost is what a part of a workload took.
type cost struct {
	seconds float64
	// cpu has seconds for each node, in their order.
	cpu       []float64
	clientCPU float64
}

func measure(nodes []node, part func() error) (cost, error) {
	c := cost{cpu: make([]float64, len(nodes)), clientCPU: -host.CPUSeconds(os.Getpid())}
	for i, n := range nodes {
		c.cpu[i] = -host.CPUSeconds(n.pid)
	}
	start := time.Now()
	err := part()
	c.seconds = time.Since(start).Seconds()
	for i, n := range nodes {
		c.cpu[i] += host.CPUSeconds(n.pid)
	}
	c.clientCPU += host.CPUSeconds(os.Getpid())
	return c, err
}

// timed measures a part, reports it as progress, and profiles it if that is asked for.
func (t *trial) timed(ctx context.Context, name string, nodes []node, part func() error) (c cost, err error) {
	err = t.profiled(ctx, name, nodes, func() (err error) {
		c, err = measure(nodes, part)
		return err
	})
	if err != nil {
		return c, fmt.Errorf("%s: %w", name, err)
	}
	line := fmt.Sprintf("  %s: %s s; CPU s: client %.2f", name, markdown.Number(c.seconds), c.clientCPU)
	for i, n := range nodes {
		line += fmt.Sprintf(", %s %.2f", n.name, c.cpu[i])
	}
	harness.Progress("%s", line)
	return c, nil
}

// inTurn stops at the first part that fails.
func inTurn(parts ...func() error) error {
	for _, part := range parts {
		if err := part(); err != nil {
			return err
		}
	}
	return nil
}

// step is a part with a name.
type step struct {
	name string
	do   func() error
}

// timedSteps stops at the first that fails.
func (t *trial) timedSteps(ctx context.Context, nodes []node, steps ...step) (costs []cost, err error) {
	for _, s := range steps {
		c, err := t.timed(ctx, s.name, nodes, s.do)
		if err != nil {
			return nil, err
		}
		costs = append(costs, c)
	}
	return costs, nil
}

// awaitQuiet returns once the nodes together have used under a tenth of a core for t.quiet. After
// atMost it goes on all the same: what a server never stops doing belongs in the figures.
func (t *trial) awaitQuiet(ctx context.Context, nodes []node, atMost time.Duration) error {
	const samplesPerWindow, quietShare = 5, 0.1
	var used []float64
	for start := time.Now(); t.quiet > 0; {
		total := 0.0
		for _, n := range nodes {
			total += host.CPUSeconds(n.pid)
		}
		if used = append(used, total); len(used) > samplesPerWindow && !(total-used[len(used)-1-samplesPerWindow] >= quietShare*t.quiet.Seconds()) {
			break
		}
		if time.Since(start) > atMost {
			harness.Progress("  the servers are still busy after %v", atMost)
			break
		}
		if err := harness.Sleep(ctx, t.quiet/samplesPerWindow); err != nil {
			return err
		}
	}
	return nil
}

// briefly is how long a server usually has to finish what a timed part has left it.
const briefly = 4 * time.Second
