package service

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/varve-io/varve/broker/internal/txn"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/metastore"
)

// Catalogued is what etcd says of a topic or a partition.
type Catalogued struct {
	Listed
	// AtRest is nil unless it was unloaded cleanly. For a partitioned topic, it sums those partitions that were.
	AtRest      *AtRest
	isPartition bool
}

// AtRest is a topic as it was unloaded.
type AtRest struct {
	StoredBytes, BacklogBytes int64
	Subscriptions             int
}

// readCatalog gives every topic of the cluster, in order.
func (s *Service) readCatalog(ctx context.Context) (all []Catalogued, err error) {
	parents := map[names.Topic]int{}
	for _, volatile := range []bool{false, true} {
		err = cmp.Or(err, metastore.EachTopic(ctx, s.config.KV, names.Topic{Volatile: volatile}, func(name names.Topic, record *metapb.Topic) {
			if record.GetDeleting() || txn.IsReserved(name) {
				return
			}
			found := Catalogued{Listed: Listed{name, record.GetPartitions()}}
			if rest := record.GetRest(); rest != nil {
				found.AtRest = &AtRest{record.GetStoredBytes(), rest.GetLikelyBacklogBytes(), int(rest.GetSubscriptions())}
			}
			if found.Partitions > 0 {
				parents[name] = len(all) // Its key comes before its partitions'.
			} else if parent, _, like := name.Partition(); like {
				var at int
				if at, found.isPartition = parents[parent]; found.isPartition && found.AtRest != nil {
					sum := *cmp.Or(all[at].AtRest, &AtRest{})
					all[at].AtRest = &AtRest{sum.StoredBytes + found.AtRest.StoredBytes, sum.BacklogBytes + found.AtRest.BacklogBytes, max(sum.Subscriptions, found.AtRest.Subscriptions)}
				}
			}
			all = append(all, found)
		}))
	}
	slices.SortStableFunc(all, func(a, b Catalogued) int {
		return cmp.Or(cmp.Compare(a.Name.Tenant, b.Name.Tenant), cmp.Compare(a.Name.Namespace, b.Name.Namespace), cmp.Compare(a.Name.Local, b.Name.Local))
	})
	return all, err
}

// sight says quickly, and with no audit, what a role may look at. It is for one request.
type sight struct {
	*Service
	role string
	// partly has the namespaces in which it has a grant on some topic.
	partly, wholly map[policy.Target]bool
}

func (s *Service) sightOf(ctx context.Context, who Principal) (sight, error) {
	if err := s.allow(ctx, who, Connect, policy.Target{}); err != nil {
		return sight{}, err
	}
	return sight{s, who.Role, s.config.Policies.GrantingTopics(who.Role), map[policy.Target]bool{}}, nil
}

// sightWithin refuses a tenant or a namespace that does not exist, to a caller that could have seen it. To others it is empty.
func (s *Service) sightWithin(ctx context.Context, who Principal, in policy.Target) (sight, error) {
	if in.Tenant != "" && s.May(who, Administer, in) {
		if err := s.allow(ctx, who, Administer, in); err != nil {
			return sight{}, err
		}
	}
	return s.sightOf(ctx, who)
}

func (s sight) seesAllOf(namespace policy.Target) bool {
	sees, known := s.wholly[namespace]
	if !known {
		sees = s.config.Rules.Allows(s.role, Request{Action: Look, Target: namespace})
		s.wholly[namespace] = sees
	}
	return sees
}

func (s sight) sees(name names.Topic) bool {
	namespace := policy.Target(name).At(policy.Namespace)
	return s.seesAllOf(namespace) || s.partly[namespace] && s.config.Rules.Allows(s.role, Request{Action: Look, Target: policy.Target(name)})
}

// Browse picks a page of a listing.
type Browse struct {
	// In is a namespace, a tenant, or empty for the cluster.
	In policy.Target
	// Search is some of a name, in any case.
	Search        string
	Offset, Limit int
}

func (b Browse) has(target policy.Target) bool {
	return (b.In.Tenant == "" || b.In.Tenant == target.Tenant) && (b.In.Namespace == "" || b.In.Namespace == target.Namespace)
}

// Topics lists those that the caller may look at, a partitioned one once. In a large cluster it may be some seconds out of date.
func (s *Service) Topics(ctx context.Context, who Principal, b Browse) (page []Catalogued, total int, err error) {
	sight, err := s.sightWithin(ctx, who, b.In)
	if err != nil {
		return nil, 0, err
	}
	all, err := s.catalog.get(ctx, s.readCatalog)
	search := strings.ToLower(b.Search)
	if _, path, hasDomain := strings.Cut(search, "://"); hasDomain {
		search = path
	}
	matches := func(name names.Topic) bool {
		if strings.Contains(search, "/") {
			return strings.Contains(strings.ToLower(name.Path()), search)
		}
		return strings.Contains(strings.ToLower(name.Local), search)
	}
	for _, found := range all {
		if !found.isPartition && b.has(policy.Target(found.Name)) && sight.sees(found.Name) && matches(found.Name) {
			if total++; total > b.Offset && len(page) < b.Limit {
				page = append(page, found)
			}
		}
	}
	return page, total, err
}

// Space is a tenant or a namespace, with as much of it as the caller may look at.
type Space struct {
	Name       string `json:"name"`
	Namespaces int    `json:"namespaces"`
	Topics     int    `json:"topics"`
}

// Spaces lists the tenants, or the namespaces, in which the caller may look at anything.
func (s *Service) Spaces(ctx context.Context, who Principal, level policy.Level, b Browse) (page []Space, total int, err error) {
	sight, err := s.sightWithin(ctx, who, b.In)
	if err != nil {
		return nil, 0, err
	}
	all, err := s.catalog.get(ctx, s.readCatalog)
	counts := map[policy.Target]Space{}
	count := func(in policy.Target, namespaces, topics int) {
		at := in.At(level)
		counts[at] = Space{"", counts[at].Namespaces + namespaces, counts[at].Topics + topics}
	}
	for _, namespace := range s.config.Policies.Each(policy.Namespace) {
		if sight.seesAllOf(namespace) || sight.partly[namespace] {
			count(namespace, 1, 0)
		}
	}
	for _, found := range all {
		if !found.isPartition && sight.sees(found.Name) {
			count(policy.Target(found.Name), 0, 1)
		}
	}
	for _, target := range s.config.Policies.Each(level) {
		space, seen := counts[target]
		space.Name, seen = target.String(), seen || s.config.Rules.Allows(who.Role, Request{Action: Administer, Target: target})
		if seen && b.has(target) && strings.Contains(strings.ToLower(space.Name), strings.ToLower(b.Search)) {
			if total++; total > b.Offset && len(page) < b.Limit {
				page = append(page, space)
			}
		}
	}
	return page, total, err
}

// Standing is what a caller is to this cluster.
type Standing struct {
	Cluster string `json:"cluster"`
	// Role is empty if nobody is asked who they are.
	Role      string `json:"role"`
	Superuser bool   `json:"superuser"`
	// Administers is the tenants of a role that is no superuser.
	Administers []string `json:"administers"`
}

// StandingOf audits nothing.
func (s *Service) StandingOf(ctx context.Context, who Principal) (Standing, error) {
	tenants, err := s.Tenants(ctx, who)
	standing := Standing{s.config.Cluster, who.Role, s.May(who, Operate, policy.Target{}), []string{}}
	for i := 0; i < len(tenants) && !standing.Superuser; i++ {
		standing.Administers = append(standing.Administers, tenants[i].Tenant)
	}
	return standing, err
}

// May is for choosing what to offer. It goes by what was last heard, and allows nothing by itself.
func (s *Service) May(who Principal, action Action, target policy.Target) bool {
	return s.config.Rules.Allows(who.Role, Request{Action: action, Target: target})
}
