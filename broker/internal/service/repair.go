package service

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/varve-io/varve/broker/internal/ownership"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
)

// RepairStatus compares every ledger with what the bookies hold.
func (s *Service) RepairStatus(ctx context.Context, who Principal) (RepairStatus, error) {
	if err := s.allow(ctx, who, Operate, policy.Target{}); err != nil {
		return RepairStatus{}, err
	}
	return s.config.Repair.Status(ctx)
}

// AcceptLoss lets a topic of this broker's go on without the entries that no bookie has.
func (s *Service) AcceptLoss(ctx context.Context, who Principal, name names.Topic) ([]Gap, error) {
	if err := s.allow(ctx, who, Operate, policy.Target{}); err != nil {
		return nil, err
	}
	switch shape, _, err := s.describe(ctx, name); {
	case err != nil:
		return nil, err
	case !shape.Exists:
		return nil, refusal.New(refusal.NotFound, "%v does not exist", name)
	case shape.Partitions > 0:
		return nil, refusal.New(refusal.Invalid, "%v has %d partitions; name one of those", name, shape.Partitions)
	}
	gaps, err := s.config.Repair.AcceptLoss(ctx, name)
	if len(gaps) > 0 {
		s.config.Logger.Warn("an operator has given up lost entries", "topic", name.String(), "ledgers", len(gaps))
		// Its ledgers may have been closed under it. One that cannot close cleanly is abandoned.
		_ = s.config.Topics.Unload(ctx, name)
	}
	return append([]Gap{}, gaps...), err
}

// ReleaseForgotten lets bookies delete the ledgers that a restored etcd does not know.
func (s *Service) ReleaseForgotten(ctx context.Context, who Principal) error {
	if err := s.allow(ctx, who, Operate, policy.Target{}); err != nil {
		return err
	}
	return s.config.Repair.Release(ctx)
}

// Decommission starts emptying a bookie. giveUp ends the wait for one that does not answer.
func (s *Service) Decommission(ctx context.Context, who Principal, name string, giveUp bool) (BookieStatus, error) {
	bookie, err := s.bookieOfCluster(ctx, who, name)
	if err != nil {
		return bookie, err
	}
	return bookie, s.config.Repair.Decommission(ctx, bookie.ID, giveUp)
}

// Recommission takes a bookie back into use.
func (s *Service) Recommission(ctx context.Context, who Principal, name string) (BookieStatus, error) {
	bookie, err := s.bookieOfCluster(ctx, who, name)
	if err != nil {
		return bookie, err
	}
	return bookie, s.config.Repair.Recommission(ctx, bookie.ID)
}

func (s *Service) bookieOfCluster(ctx context.Context, who Principal, name string) (BookieStatus, error) {
	bookie, err := s.Bookie(ctx, who, name)
	if err == nil && bookie.Address == "" {
		err = refusal.New(refusal.BadValue, "a standalone server has only this bookie")
	}
	return bookie, err
}

// Rebalance starts evening out the bookies' disks, or with cancel stops that.
func (s *Service) Rebalance(ctx context.Context, who Principal, cancel bool) error {
	if err := s.allow(ctx, who, Operate, policy.Target{}); err != nil {
		return err
	}
	if cancel {
		return s.config.Repair.StopRebalance(ctx)
	}
	return s.config.Repair.Rebalance(ctx)
}

// Scrub has a bookie check all that it holds, or every live one if name is empty.
func (s *Service) Scrub(ctx context.Context, who Principal, name string) ([]BookieStatus, error) {
	bookies, err := s.Bookies(ctx, who)
	if bookies = slices.DeleteFunc(bookies, func(b BookieStatus) bool { return !b.Live }); name != "" && err == nil {
		bookies = make([]BookieStatus, 1)
		bookies[0], err = s.Bookie(ctx, who, name)
	}
	if err != nil {
		return nil, err
	}
	var begun []BookieStatus
	failures := make([]error, len(bookies))
	for i, b := range bookies {
		if failures[i] = s.config.Repair.Scrub(ctx, b.ID); failures[i] == nil {
			begun = append(begun, b)
		}
	}
	for i, b := range bookies {
		// A bookie whose disk was wiped seems to live on beside its successor, until its lease ends.
		if !slices.ContainsFunc(begun, func(other BookieStatus) bool { return other.Address == b.Address }) {
			err = errors.Join(err, fmt.Errorf("bookie %s: %w", b.ID, failures[i]))
		}
	}
	return begun, err
}

// StopVerdict says whether a node may be stopped now.
type StopVerdict struct {
	// Nodes is what the name was taken to mean.
	Nodes []string `json:"nodes"`
	// Risks is empty if it is safe.
	Risks []string `json:"risks"`
}

// SafeToStop takes a node's id or address, or a host for all that runs on it.
func (s *Service) SafeToStop(ctx context.Context, who Principal, node string) (StopVerdict, error) {
	verdict := StopVerdict{Risks: []string{}}
	bookies, err := s.Bookies(ctx, who)
	if err != nil {
		return verdict, err
	}
	status, err := s.config.Locator.Status(ctx)
	if err != nil {
		return verdict, err
	}
	if len(status.Brokers) == 0 {
		return StopVerdict{[]string{"this standalone server"}, []string{"It is the only server, so its clients would wait until it is back. Nothing confirmed would be lost."}}, nil
	}
	isNode := func(addresses ...string) bool {
		return slices.ContainsFunc(addresses, func(address string) bool {
			host, _, _ := net.SplitHostPort(address)
			return node != "" && (address == node || host == node)
		})
	}

	brokersLeft := 0
	for _, b := range status.Brokers {
		if isNode(b.Pulsar, b.HTTP) {
			verdict.Nodes = append(verdict.Nodes, "broker "+b.Pulsar)
		} else if b.State == ownership.Up {
			brokersLeft++
		}
	}
	if len(verdict.Nodes) > 0 && brokersLeft == 0 {
		verdict.Risks = append(verdict.Risks, "No other broker is up to take its topics.")
	}
	if matched, risks := s.metastoreStopRisk(ctx, node); matched {
		verdict.Nodes, verdict.Risks = append(verdict.Nodes, "etcd at "+node), append(verdict.Risks, risks...)
	}
	var ids []string
	for _, b := range bookies {
		if b.ID == node || isNode(b.Address) {
			ids, verdict.Nodes = append(ids, b.ID), append(verdict.Nodes, "bookie "+b.Address)
		}
	}
	if verdict.Nodes = slices.Compact(verdict.Nodes); len(verdict.Nodes) == 0 {
		return verdict, refusal.New(refusal.NotFound, "no broker, bookie or member of etcd is at %s; `varve cluster status` lists them", names.Quote(node))
	}
	if len(ids) > 0 {
		var risks []string
		risks, err = s.config.Repair.StopRisks(ctx, ids)
		verdict.Risks = append(verdict.Risks, risks...)
	}
	return verdict, err
}
