package embedded

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.etcd.io/raft/v3/raftpb"
)

const (
	askEvery = 50 * time.Millisecond
	// listenFor is how long a lone member waits to hear of others. Running members redial a peer every 100 ms.
	listenFor = 250 * time.Millisecond
	// remindEvery paces the log of a member that waits.
	remindEvery = 10 * time.Second
)

// admit decides how a member with an empty directory starts, if at all. One that had lost its data and
// went on under its old identity would vote against what it had confirmed, and two could outvote the third.
func admit(ctx context.Context, config Config, c *embed.Config, p peers) error {
	door, err := p.standIn(config.PeerAddr, config.ListenAddr)
	if err != nil {
		return err
	}
	defer door.close()
	others := slices.DeleteFunc(slices.Clone(config.Members), func(member string) bool { return member == config.AdvertisedPeer })
	if len(others) == 0 {
		if err := pause(ctx, listenFor); err != nil {
			return err
		} else if door.called.Load() {
			return fmt.Errorf("the directory is empty, and a running etcd has %s as a member; run `varve metastore member replace %[1]s`, "+
				"and start this member with the --members that it prints", config.AdvertisedPeer)
		}
		// Ids otherwise follow from the addresses alone, and so would be those of any etcd that was here before.
		c.InitialClusterToken = rand.Text()
		config.Logger.Info("the directory is empty and --members names no other, so this starts a new etcd with nothing in it")
		return nil
	}
	for reminded := (time.Time{}); ; {
		views := make([]view, len(others))
		var asking sync.WaitGroup
		for i, other := range others {
			asking.Go(func() { views[i] = p.ask(ctx, config.TLS.urlOf(other)[0].String()) })
		}
		asking.Wait()
		founder := membership.NewMember(c.Name, c.AdvertisePeerUrls, c.InitialClusterToken, nil)
		verdict, err := judge(founder, others, views)
		if err != nil || len(verdict.silent) == 0 {
			verdict.apply(c)
			return err
		}
		if time.Since(reminded) > remindEvery {
			reminded = time.Now()
			config.Logger.Info("the directory is empty, so the other members must say whether this one has been here before", "waiting for", verdict.silent)
		}
		if err := pause(ctx, askEvery); err != nil {
			return err
		}
	}
}

// verdict is to wait for the silent, or else to join the members that are listed, or else to found an etcd.
type verdict struct {
	silent []string
	listed []*membership.Member
}

// judge takes this member as it would be among the founders, and what each other one says.
func judge(founder *membership.Member, others []string, views []view) (v verdict, err error) {
	awaitedBy, strangerTo := 0, 0
	for i, seen := range views {
		at := slices.IndexFunc(seen.members, func(m *membership.Member) bool { return m != nil && slices.Contains(m.PeerURLs, founder.PeerURLs[0]) })
		switch {
		case seen.empty:
		case len(seen.members) == 0 || slices.Contains(seen.members, nil):
			v.silent = append(v.silent, others[i])
		case at < 0:
			strangerTo++
		case hasServed(seen.members[at]):
			return v, fmt.Errorf("the directory is empty, and %s has been a member before, so its data is lost; "+
				"run `varve metastore member replace %[1]s`, then start it again", founder.Name)
		case seen.members[at].ID != founder.ID:
			awaitedBy, v.listed = awaitedBy+1, seen.members
		}
	}
	voters := slices.DeleteFunc(slices.Clone(v.listed), func(m *membership.Member) bool { return m.IsLearner })
	switch {
	case 2*awaitedBy > len(voters):
		// Had it ever started, one of any majority would know.
		v.silent = nil
	case awaitedBy > 0:
		v.silent = others
	case strangerTo > 0:
		err = fmt.Errorf("%s is not a member of the etcd that --members names; run `varve metastore member add %[1]s`, then start it again", founder.Name)
	}
	return v, err
}

// hasServed does not go by the name, which a founder has from the outset.
func hasServed(m *membership.Member) bool { return len(m.ClientURLs) > 0 }

func (v verdict) apply(c *embed.Config) {
	var members []string
	for _, member := range v.listed {
		name := member.ID.String()
		if slices.Contains(member.PeerURLs, c.AdvertisePeerUrls[0].String()) {
			name = c.Name
		}
		for _, url := range member.PeerURLs {
			members = append(members, name+"="+url)
		}
	}
	if len(members) > 0 {
		c.ClusterState, c.InitialCluster = embed.ClusterStateFlagExisting, strings.Join(members, ",")
	}
}

// earnVote has a member that was added promote itself, which the leader allows once it has caught up.
func (e *Etcd) earnVote(ctx context.Context) error {
	for server := e.server.Server; server.IsLearner(); {
		attempt, cancel := context.WithTimeout(ctx, askTimeout)
		_, _ = server.PromoteMember(attempt, uint64(server.MemberID())) // It is tried until it shows.
		cancel()
		if err := pause(ctx, askEvery); err != nil {
			return err
		}
	}
	return nil
}

// hurryElection spares a lone member the wait for a leader that cannot exist. Shorter ticks would do that too,
// and make it a nuisance once others had joined.
func (e *Etcd) hurryElection(ctx context.Context) {
	server := e.server.Server
	for self := uint64(server.MemberID()); server.Leader() == 0 && len(server.Cluster().Members()) == 1 && pause(ctx, askEvery/5) == nil; {
		_ = server.Process(ctx, &raftpb.Message{Type: raftpb.MsgTimeoutNow.Enum(), From: &self, To: &self}) // The election comes anyway.
	}
}

// Cause says why a member has stopped by itself.
func (e *Etcd) Cause() error {
	if e.removed.Load() {
		return fmt.Errorf("this member has been removed from its etcd; to bring it back, move %s away and start it again", e.config.Dir)
	}
	return errStopped
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
