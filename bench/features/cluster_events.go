package main

import (
	"context"
	"slices"
	"time"

	"github.com/varve-io/varve/bench/internal/cluster"
	"github.com/varve-io/varve/bench/internal/traffic"
)

// event is something that happens to a cluster under traffic.
type event struct {
	workload
	layout cluster.Layout
	// oneAddress leaves the busiest broker out of the client's URL.
	oneAddress bool
	// happen returns each topic's gap, the worst first, and leaves the cluster able to serve them all.
	happen func(*scene, context.Context) ([]traffic.Gap, error)
}

func newEvent(name, title string, layout cluster.Layout, happen func(*scene, context.Context) ([]traffic.Gap, error)) event {
	return event{workload: workload{name: "failover-" + name, title: title, kind: failover}, layout: layout, happen: happen}
}

func (e event) throughOneAddress() event {
	e.oneAddress = true
	return e
}

var (
	threeBookies = cluster.Layout{Bookies: 3}
	withSpare    = cluster.Layout{Bookies: 4}
	severable    = cluster.Layout{Bookies: 3, Severable: true}

	noFault           = newEvent("no-fault", "no fault", threeBookies, (*scene).leaveAlone)
	ownerKilled       = newEvent("owner-killed", "owner killed", threeBookies, (*scene).killOwner)
	ownerFrozen       = newEvent("owner-frozen", "owner frozen, for a new client", threeBookies, (*scene).freezeOwner)
	ownerCutOff       = newEvent("owner-cut-off", "owner cut off, for a new client", severable, (*scene).cutOffOwner)
	bookieKilled      = newEvent("bookie-killed", "one bookie killed", threeBookies, (*scene).killBookie)
	bookieFrozen      = newEvent("bookie-frozen", "one bookie frozen", threeBookies, (*scene).freezeBookie)
	bookieKilledSpare = newEvent("bookie-killed-spare", "one bookie killed, with a spare", withSpare, (*scene).killBookie)
	bookieFrozenSpare = newEvent("bookie-frozen-spare", "one bookie frozen, with a spare", withSpare, (*scene).freezeBookie)
	rollingRestart    = newEvent("rolling-restart", "rolling restart", threeBookies, (*scene).restartInTurn)

	// unlistedKilled has no target. It tells the cluster's share of ownerKilled's gap from
	// the client's, which backs off each time that a lookup draws the dead address.
	unlistedKilled = newEvent("unlisted-killed", "owner killed, its address not in the URL", threeBookies, (*scene).killUnlisted).throughOneAddress()

	events = []event{
		noFault, ownerKilled, unlistedKilled, ownerFrozen, ownerCutOff,
		bookieKilled, bookieFrozen, bookieKilledSpare, bookieFrozenSpare, rollingRestart,
	}
)

func eventWorkloads() (all []workload) {
	for _, e := range events {
		all = append(all, e.workload)
	}
	return all
}

func eventOf(w workload) event {
	return events[slices.IndexFunc(events, func(e event) bool { return e.workload == w })]
}

func (s *scene) leaveAlone(ctx context.Context) ([]traffic.Gap, error) {
	return s.gapsSince(ctx, s.mark("doing nothing"), s.watch)
}

func (s *scene) killOwner(ctx context.Context) ([]traffic.Gap, error) {
	owner, _, err := s.busiestBroker(ctx)
	if err != nil {
		return nil, err
	}
	return s.kill(ctx, owner.Node)
}

func (s *scene) killUnlisted(ctx context.Context) ([]traffic.Gap, error) {
	return s.kill(ctx, s.unlisted.Node)
}

func (s *scene) kill(ctx context.Context, node *cluster.Node) ([]traffic.Gap, error) {
	start := s.mark("killing " + node.Name)
	node.Kill()
	return s.gapsSince(ctx, start, s.watch)
}

func (s *scene) freezeOwner(ctx context.Context) ([]traffic.Gap, error) {
	owner, owned, err := s.busiestBroker(ctx)
	if err != nil {
		return nil, err
	}
	start := s.mark("freezing " + owner.Name)
	if err := owner.Freeze(); err != nil {
		return nil, err
	}
	gaps, err := s.traffic.SendFromNewClient(s.cluster.PeerOf(owner).URL(), owned, start)
	if err != nil {
		return nil, err
	}
	s.mark("thawing " + owner.Name)
	return gaps, owner.Thaw()
}

func (s *scene) cutOffOwner(ctx context.Context) ([]traffic.Gap, error) {
	owner, owned, err := s.busiestBroker(ctx)
	if err != nil {
		return nil, err
	}
	start := s.mark("cutting off " + owner.Name)
	restore := s.cluster.CutOff(owner)
	defer restore()
	defer s.mark("reconnecting " + owner.Name)
	return s.traffic.SendFromNewClient(s.cluster.PeerOf(owner).URL(), owned, start)
}

func (s *scene) killBookie(ctx context.Context) ([]traffic.Gap, error) {
	return s.kill(ctx, s.cluster.Bookies[0].Node)
}

func (s *scene) freezeBookie(ctx context.Context) ([]traffic.Gap, error) {
	// Brokers give up on a silent bookie after 5 s, and what they do then must be seen.
	const pastBookieTimeout = 8 * time.Second
	bookie := s.cluster.Bookies[0]
	start := s.mark("freezing " + bookie.Name)
	if err := bookie.Freeze(); err != nil {
		return nil, err
	}
	gaps, err := s.gapsSince(ctx, start, max(s.watch, pastBookieTimeout))
	if err != nil {
		return nil, err
	}
	s.mark("thawing " + bookie.Name)
	return gaps, bookie.Thaw()
}

func (s *scene) restartInTurn(ctx context.Context) ([]traffic.Gap, error) {
	start := s.mark("beginning a rolling restart")
	for _, node := range s.cluster.BrokersAndBookies() {
		s.mark("stopping " + node.Name)
		if err := node.Stop(); err != nil {
			return nil, err
		}
		s.mark("starting " + node.Name)
		if err := node.Start(ctx); err != nil {
			return nil, err
		}
	}
	s.mark("all are ready")
	return s.gapsSince(ctx, start, s.watch)
}
