package main

import (
	"context"
	"errors"
	"time"

	"github.com/varve-io/varve/bench/internal/cluster"
	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/host"
	"github.com/varve-io/varve/bench/internal/system"
)

// profiledBookies are in the order of a repair's timed parts.
var profiledBookies = []string{"source", "target"}

func (w workload) repairs() bool { return w == storageRepair || w == storageLive }

func (o options) repairedBytes() int64 { return o.stored / 10 }

// outage is a cluster that has lost one of a topic's three bookies, and has an empty one in its place.
type outage struct {
	depot
	lost, heir *cluster.Bookie
	survivors  []*cluster.Bookie
	bytes      int64
}

// withOutage expects use to repair it, and then reads the topic back from the new copy alone.
func (m measurement) withOutage(ctx context.Context, bytes int64, brokerFlags []string, use func(context.Context, outage) error) error {
	config := cluster.Config{Layout: cluster.Layout{Bookies: 3}, BrokerFlags: brokerFlags}
	return m.withDepot(ctx, "repair", config, func(ctx context.Context, d depot) (err error) {
		if err := d.fill(ctx, d.on(historyTopic), d.messagesOf(bytes)); err != nil {
			return err
		}
		// The third copy may lag, and filling that in is not the repair to measure.
		if err := errors.Join(d.topic(historyTopic).Unload(ctx), d.broker().AwaitFullStrength(ctx)); err != nil {
			return err
		}
		o := outage{depot: d, lost: d.Bookies[0], survivors: d.Bookies[1:], bytes: bytes}
		o.lost.Kill()
		if o.heir, err = d.AddBookie(ctx); err != nil {
			return err
		}
		if err := d.broker().AwaitBookie(ctx, o.heir.Address); err != nil {
			return err
		}
		for _, b := range o.survivors {
			if err := host.Evict(b.Dir); err != nil {
				return err
			}
		}
		if err := use(ctx, o); err != nil {
			return err
		}
		for _, b := range o.survivors {
			b.Kill()
		}
		return d.readFrom(ctx, o.heir, historyTopic, d.messagesOf(bytes))
	})
}

// repair begins by decommissioning the dead bookie, which stands in for the five minutes of --repair-after.
func (o outage) repair(ctx context.Context, into sample) (err error) {
	if o.onTimedPart != nil {
		for _, b := range []*cluster.Bookie{o.survivors[0], o.heir} {
			awaitEnd := o.onTimedPart(ctx, &system.Server{ProfileURL: b.HTTPURL() + "/debug/pprof/profile"})
			defer func() { err = errors.Join(err, awaitEnd()) }()
		}
	}
	empty, err := usedMiB(o.heir, "log")
	if err != nil {
		return err
	}
	asked, cpuBefore := time.Now(), o.server.Total(host.CPUSeconds)
	if err := o.broker().Decommission(ctx, o.lost.Address); err != nil {
		return err
	}
	// The directory is watched, because a survey or a page of metrics would take CPU from the copy.
	began, total := asked, float64(o.bytes)/mebibyte
	for used := empty; used-empty < total; {
		now := time.Now()
		if used, err = usedMiB(o.heir, "log"); used == empty {
			began = now
		}
		if err := errors.Join(err, harness.Sleep(ctx, 10*time.Millisecond)); err != nil {
			return err
		}
	}
	if err := o.broker().AwaitReplaced(ctx, o.lost.Address); err != nil {
		return err
	}
	into[repairRate], into[repairSeconds] = total/time.Since(began).Seconds(), time.Since(asked).Seconds()
	into[repairCPU], into[loadAverage] = (o.server.Total(host.CPUSeconds)-cpuBefore)/total*1024, host.LoadAverage()
	return nil
}

func (m measurement) measureRepair(ctx context.Context, into sample) error {
	return m.withOutage(ctx, m.repairedBytes(), []string{"--repair-rate", "0"}, func(ctx context.Context, o outage) error {
		disk := func() error {
			rate, err := m.bestAppendRate(ctx)
			into[diskRate] = rate / mebibyte
			return err
		}
		repair := func() error {
			harness.Settle()
			return o.repair(ctx, into)
		}
		for _, part := range harness.Rotated([]func() error{disk, repair}, m.round) {
			if err := part(); err != nil {
				return err
			}
		}
		return nil
	})
}
