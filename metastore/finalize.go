package metastore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/varve-io/varve/internal/pb/metapb"
)

// maxNamedNodes bounds the nodes that a refusal names.
const maxNamedNodes = 20

// ErrNodesBehind refuses to raise the format version past what some node knows.
var ErrNodesBehind = errors.New("not every node has been upgraded")

// Node is a broker that is registered, or a bookie that the cluster counts on.
type Node struct {
	// Role is "broker" or "bookie".
	Role    string `json:"role"`
	ID      string `json:"id"`
	Address string `json:"address"`
	// Live is false for a bookie that is down. Newest is then as of its last start.
	Live   bool   `json:"live"`
	Newest uint32 `json:"newestFormatVersion"`
}

func (n Node) String() string {
	down := ""
	if !n.Live {
		down = ", down"
	}
	return fmt.Sprintf("%s %s (%s%s)", n.Role, n.ID, n.Address, down)
}

// FormatSurvey is the format version in use, and what each node knows.
type FormatSurvey struct {
	InUse uint32 `json:"formatVersion"`
	// Newest is the newest that any node knows, and so what Finalize aims for.
	Newest uint32 `json:"newestFormatVersion"`
	// Nodes has the bookies and then the brokers, each in order of id.
	Nodes []Node `json:"nodes"`

	cluster Stored[metapb.Cluster]
	// complete holds until another node registers.
	complete Condition
}

// Behind is the nodes that stand in the way of Newest.
func (s FormatSurvey) Behind() []Node {
	return slices.DeleteFunc(slices.Clone(s.Nodes), func(n Node) bool { return n.Newest >= s.Newest })
}

// SurveyFormats takes what the caller knows, since a standalone server has no registration.
func SurveyFormats(ctx context.Context, kv KV, own Formats) (s FormatSurvey, err error) {
	// These are read first, so that whatever the listings miss has changed one of them.
	first, err := kv.Txn(ctx, Txn{Reads: []string{string(clusterKey), string(joinsKey)}})
	if err != nil {
		return s, err
	}
	if s.cluster, err = decode(clusterKey, first.Values[0]); err != nil {
		return s, err
	}
	if s.Nodes, err = listNodes(ctx, kv); err != nil {
		return s, err
	}
	s.InUse, s.complete = FormatOf(s.cluster.Record), Condition{Key: string(joinsKey), Revision: first.Values[1].Revision}
	s.Newest = max(s.InUse, own.OrBuiltIn().Newest)
	for _, node := range s.Nodes {
		s.Newest = max(s.Newest, node.Newest)
	}
	return s, nil
}

func listNodes(ctx context.Context, kv KV) ([]Node, error) {
	cookies, cookiesErr := List(ctx, kv, Cookies)
	bookies, bookiesErr := List(ctx, kv, Bookies)
	brokers, brokersErr := List(ctx, kv, Brokers)
	if err := cmp.Or(cookiesErr, bookiesErr, brokersErr); err != nil {
		return nil, err
	}
	nodes := []Node{}
	for id, stored := range cookies.Records {
		// One with no address has never served. Nobody waits for one that is retired or given up.
		cookie, running := stored.Record, bookies.Records[id].Revision != 0
		if !running && cookie.GetAddress() != "" && cookie.GetStanding() != metapb.Standing_STANDING_RETIRED && !cookie.GetGivenUp() {
			nodes = append(nodes, Node{Role: "bookie", ID: id, Address: cookie.GetAddress(), Newest: stated(cookie.GetNewestFormatVersion())})
		}
	}
	for id, stored := range bookies.Records {
		// A registration outlasts a killed process, whose successor may have been rolled back.
		cookie, newest := cookies.Records[id].Record, stored.Record.GetNewestFormatVersion()
		if cookie != nil {
			newest = min(newest, cookie.GetNewestFormatVersion())
		}
		nodes = append(nodes, Node{Role: "bookie", ID: id, Address: cookie.GetAddress(), Live: true, Newest: stated(newest)})
	}
	for id, stored := range brokers.Records {
		nodes = append(nodes, Node{Role: "broker", ID: id, Address: stored.Record.GetHttpAddress(), Live: true, Newest: stated(stored.Record.GetNewestFormatVersion())})
	}
	slices.SortFunc(nodes, func(a, b Node) int { return cmp.Or(cmp.Compare(a.Role, b.Role), cmp.Compare(a.ID, b.ID)) })
	return nodes, nil
}

// Finalize raises the cluster's format version to the newest that any node knows, for good. It fails with
// ErrNodesBehind unless all of them know that one, the caller included. With nothing to raise, from is to.
func Finalize(ctx context.Context, kv KV, own Formats) (from, to uint32, err error) {
	for {
		s, err := SurveyFormats(ctx, kv, own)
		if err != nil || s.Newest == s.InUse {
			return s.InUse, s.InUse, err
		}
		if err := s.checkNoneBehind(own); err != nil {
			return s.InUse, s.InUse, err
		}
		s.cluster.Record.FormatVersion = s.Newest
		raise := Swap{Write: Put(clusterKey, s.cluster.Record), Revision: s.cluster.Revision, While: []Condition{s.complete}}
		if _, err := raise.Commit(ctx, kv); err == nil {
			return s.InUse, s.Newest, nil
		} else if !errors.Is(err, ErrConflict) {
			return s.InUse, s.InUse, err
		}
	}
}

func (s FormatSurvey) checkNoneBehind(own Formats) error {
	var named []string
	for _, node := range s.Behind() {
		named = append(named, node.String())
	}
	switch {
	case len(named) > maxNamedNodes:
		named = append(named[:maxNamedNodes], fmt.Sprintf("and %d more", len(named)-maxNamedNodes))
	case len(named) == 0 && own.OrBuiltIn().Newest < s.Newest:
		named = []string{"the server that was asked"}
	case len(named) == 0:
		return nil
	}
	return fmt.Errorf("%w: format version %d is unknown to %s; upgrade and start them, or decommission a bookie that is gone",
		ErrNodesBehind, s.Newest, strings.Join(named, ", "))
}
