package metastore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// statusTimeout is how long a member has to describe itself.
const statusTimeout = 2 * time.Second

// Before 3.6, etcd does not tell its quota. These are its default, and the most that it advises.
const (
	DefaultQuotaBytes = 2 << 30
	advisedQuotaBytes = 8 << 30
)

// The alarms that etcd raises.
const (
	AlarmNoSpace = "NOSPACE"
	AlarmCorrupt = "CORRUPT"
)

// Health is etcd as one client sees it.
type Health struct {
	// Private means that it is inside this process, with no address.
	Private bool     `json:"private"`
	Members []Member `json:"members"`
	Alarms  []string `json:"alarms"`
}

// Member describes one of etcd's. What follows Answers is known only if it does.
type Member struct {
	ID string `json:"id"`
	// ClientURLs is empty until its first start, and so is the Name of one that was added.
	Name       string   `json:"name"`
	PeerURLs   []string `json:"peerUrls"`
	ClientURLs []string `json:"clientUrls"`
	// Learner means that it has no vote yet.
	Learner bool `json:"learner"`
	Answers bool `json:"answers"`

	Leader    bool   `json:"leader"`
	HasLeader bool   `json:"hasLeader"`
	Version   string `json:"version"`
	// Bytes is what counts against the quota. Defragmenting brings it down to UsedBytes.
	Bytes        int64 `json:"bytes"`
	UsedBytes    int64 `json:"usedBytes"`
	QuotaBytes   int64 `json:"quotaBytes"`
	QuotaAssumed bool  `json:"quotaAssumed"`

	id uint64
	// dialled is the client's own address for it, if it has one.
	dialled string
}

// Health needs no quorum. It fails only if no member answers.
func (e *Etcd) Health(ctx context.Context) (Health, error) {
	health := Health{Private: len(e.client.Endpoints()) == 0, Alarms: []string{}}
	addresses := e.client.Endpoints()
	if health.Private {
		addresses = []string{""}
	}
	answers, err := e.askEach(ctx, addresses, true)
	if len(answers) == 0 {
		return health, fmt.Errorf("%w: no member answers: %w", ErrUnreachable, err)
	}
	// The member that has applied most knows best who the others are.
	latest := slices.MaxFunc(answers, func(a, b answer) int { return cmp.Compare(a.rank(), b.rank()) })
	if len(latest.members) == 0 {
		return health, fmt.Errorf("%w: only a member that is still joining answers", ErrUnreachable)
	}
	var others []string
	for _, listed := range latest.members {
		for _, url := range listed.GetClientURLs() {
			if address := addressOf(url); answerOf(answers, listed.GetID()) == nil && !slices.Contains(addresses, address) {
				others = append(others, address)
			}
		}
	}
	more, _ := e.askEach(ctx, others, false) // Those that fail are shown as not answering.
	answers = append(answers, more...)
	for _, listed := range latest.members {
		health.Members = append(health.Members, describe(listed, answerOf(answers, listed.GetID())))
	}
	slices.SortFunc(health.Members, func(a, b Member) int { return cmp.Compare(a.Label(), b.Label()) })
	for _, alarm := range []string{AlarmCorrupt, AlarmNoSpace} {
		if slices.ContainsFunc(latest.status.GetErrors(), func(text string) bool { return strings.Contains(text, alarm) }) {
			health.Alarms = append(health.Alarms, alarm)
		}
	}
	return health, nil
}

type answer struct {
	address string
	status  *etcdserverpb.StatusResponse
	members []*etcdserverpb.Member
}

func (a answer) rank() uint64 {
	if len(a.members) == 0 {
		return 0
	}
	return a.status.GetRaftAppliedIndex() + 1
}

func answerOf(answers []answer, id uint64) *answer {
	if i := slices.IndexFunc(answers, func(a answer) bool { return a.status.GetHeader().GetMemberId() == id }); i >= 0 {
		return &answers[i]
	}
	return nil
}

func (e *Etcd) askEach(ctx context.Context, addresses []string, withMembers bool) ([]answer, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	answers, failures := make([]answer, len(addresses)), make([]error, len(addresses))
	var asking sync.WaitGroup
	for i, address := range addresses {
		asking.Go(func() { answers[i], failures[i] = e.ask(ctx, address, withMembers) })
	}
	asking.Wait()
	return slices.DeleteFunc(answers, func(a answer) bool { return a.status == nil }), cmp.Or(failures...)
}

// ask takes an empty address for a private member.
func (e *Etcd) ask(ctx context.Context, address string, withMembers bool) (a answer, err error) {
	if a.address = address; address == "" {
		status, err := e.client.Status(ctx, "")
		list, listErr := e.client.MemberList(ctx, clientv3.WithSerializable())
		if err = errors.Join(err, listErr); err == nil {
			a.status, a.members = (*etcdserverpb.StatusResponse)(status), list.Members
		}
		return a, err
	}
	// The client's own calls would wait out the timeout for a port that refuses.
	conn, err := e.client.Dial(address)
	if err != nil {
		return a, err
	}
	defer func() { _ = conn.Close() }()
	if a.status, err = etcdserverpb.NewMaintenanceClient(conn).Status(ctx, &etcdserverpb.StatusRequest{}); err == nil && withMembers {
		list, _ := etcdserverpb.NewClusterClient(conn).MemberList(ctx, &etcdserverpb.MemberListRequest{}) // A learner refuses.
		a.members = list.GetMembers()
	}
	return a, err
}

func describe(listed *etcdserverpb.Member, said *answer) Member {
	m := Member{
		id: listed.GetID(), ID: fmt.Sprintf("%x", listed.GetID()), Name: listed.GetName(), Learner: listed.GetIsLearner(),
		PeerURLs: listed.GetPeerURLs(), ClientURLs: append([]string{}, listed.GetClientURLs()...),
	}
	if m.Answers = said != nil; !m.Answers {
		return m
	}
	status := said.status
	m.dialled, m.Version, m.Leader, m.HasLeader = said.address, status.GetVersion(), status.GetLeader() == m.id, status.GetLeader() != 0
	m.Bytes, m.UsedBytes, m.QuotaBytes = status.GetDbSize(), status.GetDbSizeInUse(), status.GetDbSizeQuota()
	if m.QuotaAssumed = m.QuotaBytes == 0; m.QuotaAssumed {
		// One that has got well past the default cannot be under it.
		if m.QuotaBytes = DefaultQuotaBytes; m.Bytes > DefaultQuotaBytes+DefaultQuotaBytes/20 {
			m.QuotaBytes = advisedQuotaBytes
		}
	}
	return m
}

// addressOf drops a URL's scheme.
func addressOf(url string) string {
	if _, address, found := strings.Cut(url, "://"); found {
		return address
	}
	return url
}
