package rpc

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/policy"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

type adminService struct {
	varvev1.UnsafeAdminServiceServer
	*Server
}

func (s adminService) ListTenants(ctx context.Context, _ *varvev1.ListTenantsRequest) (*varvev1.ListTenantsResponse, error) {
	response := &varvev1.ListTenantsResponse{}
	return response, s.call(ctx, http.MethodGet, route{path: v2 + "tenants"}, nil, &response.Tenants)
}

func (s adminService) GetTenant(ctx context.Context, request *varvev1.GetTenantRequest) (*varvev1.GetTenantResponse, error) {
	var t service.Tenancy
	err := s.call(ctx, http.MethodGet, tenantRoute(v2+"tenants/", request.GetTenant()), nil, &t)
	return &varvev1.GetTenantResponse{Tenancy: &varvev1.Tenancy{AdminRoles: t.AdminRoles, Clusters: t.AllowedClusters}}, err
}

func (s adminService) putTenant(ctx context.Context, method, tenant string, wanted *varvev1.Tenancy) error {
	t := service.Tenancy{AdminRoles: wanted.GetAdminRoles(), AllowedClusters: wanted.GetClusters()}
	if len(t.AllowedClusters) == 0 {
		t.AllowedClusters = []string{s.Service.ClusterName()}
	}
	return s.call(ctx, method, tenantRoute(v2+"tenants/", tenant), t, nil)
}

func (s adminService) CreateTenant(ctx context.Context, request *varvev1.CreateTenantRequest) (*varvev1.CreateTenantResponse, error) {
	return &varvev1.CreateTenantResponse{}, s.putTenant(ctx, http.MethodPut, request.GetTenant(), request.GetTenancy())
}

func (s adminService) UpdateTenant(ctx context.Context, request *varvev1.UpdateTenantRequest) (*varvev1.UpdateTenantResponse, error) {
	return &varvev1.UpdateTenantResponse{}, s.putTenant(ctx, http.MethodPost, request.GetTenant(), request.GetTenancy())
}

func (s adminService) DeleteTenant(ctx context.Context, request *varvev1.DeleteTenantRequest) (*varvev1.DeleteTenantResponse, error) {
	return &varvev1.DeleteTenantResponse{}, s.call(ctx, http.MethodDelete, tenantRoute(v2+"tenants/", request.GetTenant()).and("?force=%v", request.GetForce()), nil, nil)
}

func (s adminService) ListNamespaces(ctx context.Context, request *varvev1.ListNamespacesRequest) (*varvev1.ListNamespacesResponse, error) {
	response := &varvev1.ListNamespacesResponse{}
	return response, s.call(ctx, http.MethodGet, tenantRoute(v2+"namespaces/", request.GetTenant()), nil, &response.Namespaces)
}

func (s adminService) CreateNamespace(ctx context.Context, request *varvev1.CreateNamespaceRequest) (*varvev1.CreateNamespaceResponse, error) {
	return &varvev1.CreateNamespaceResponse{}, s.call(ctx, http.MethodPut, namespaceRoute(v2+"namespaces/", request.GetNamespace()), nil, nil)
}

func (s adminService) DeleteNamespace(ctx context.Context, request *varvev1.DeleteNamespaceRequest) (*varvev1.DeleteNamespaceResponse, error) {
	to := namespaceRoute(v2+"namespaces/", request.GetNamespace()).and("?force=%v", request.GetForce())
	return &varvev1.DeleteNamespaceResponse{}, s.call(ctx, http.MethodDelete, to, nil, nil)
}

func (s adminService) ListTopics(ctx context.Context, request *varvev1.ListTopicsRequest) (*varvev1.ListTopicsResponse, error) {
	namespace, err := service.ParseNamespace(request.GetNamespace())
	if err != nil {
		return nil, err
	}
	stored, err := s.Service.ListStored(ctx, callerOf(ctx).Principal, namespace, false)
	response, partitioned := &varvev1.ListTopicsResponse{}, map[string]bool{}
	for _, topic := range stored {
		// A topic comes before its partitions.
		if parent, _, _ := topic.Name.Partition(); !partitioned[parent.Local] {
			partitioned[topic.Name.Local] = topic.Partitions > 0
			response.Topics = append(response.Topics, &varvev1.TopicShape{Name: topic.Name.String(), Partitions: topic.Partitions})
		}
	}
	return response, err
}

func (s *Server) partitionsOf(ctx context.Context, topic string) (uint32, error) {
	var shape struct{ Partitions uint32 }
	err := s.call(ctx, http.MethodGet, topicRoute(v2, topic).and("/partitions"), nil, &shape)
	return shape.Partitions, err
}

func (s adminService) GetTopic(ctx context.Context, request *varvev1.GetTopicRequest) (*varvev1.GetTopicResponse, error) {
	partitions, err := s.partitionsOf(ctx, request.GetTopic())
	if err != nil {
		return nil, err
	}
	var stats struct {
		StorageSize   int64
		Publishers    []struct{}
		Subscriptions map[string]struct {
			MsgBacklogInMessages, MsgMoving int64
			Consumers                       []struct{}
			IsReplicated                    bool
			StalledReason                   string
		}
	}
	action := map[bool]string{false: "stats", true: "partitioned-stats?perPartition=false"}[partitions > 0]
	err = s.call(ctx, http.MethodGet, topicRoute(v2, request.GetTopic()).and("/%s", action), nil, &stats)
	name, _ := service.ParseTopic(request.GetTopic()) // It has just been used.
	response := &varvev1.GetTopicResponse{
		Topic: &varvev1.TopicShape{Name: name.String(), Partitions: partitions}, StoredBytes: stats.StorageSize, Producers: uint32(len(stats.Publishers)),
	}
	for _, name := range slices.Sorted(maps.Keys(stats.Subscriptions)) {
		sub := stats.Subscriptions[name]
		response.Subscriptions = append(response.Subscriptions, &varvev1.Subscription{
			Name: name, Backlog: sub.MsgBacklogInMessages, Consumers: uint32(len(sub.Consumers)), Replicated: sub.IsReplicated, Stalled: sub.StalledReason, Moving: sub.MsgMoving,
		})
	}
	return response, err
}

func (s adminService) CreateTopic(ctx context.Context, request *varvev1.CreateTopicRequest) (*varvev1.CreateTopicResponse, error) {
	to := topicRoute(v2, request.GetTopic())
	if request.GetPartitions() > 0 {
		to = to.and("/partitions")
	}
	return &varvev1.CreateTopicResponse{}, s.call(ctx, http.MethodPut, to, request.GetPartitions(), nil)
}

func (s adminService) GrowTopic(ctx context.Context, request *varvev1.GrowTopicRequest) (*varvev1.GrowTopicResponse, error) {
	return &varvev1.GrowTopicResponse{}, s.call(ctx, http.MethodPost, topicRoute(v2, request.GetTopic()).and("/partitions"), request.GetPartitions(), nil)
}

func (s adminService) DeleteTopic(ctx context.Context, request *varvev1.DeleteTopicRequest) (*varvev1.DeleteTopicResponse, error) {
	to := topicRoute(v2, request.GetTopic())
	if partitions, err := s.partitionsOf(ctx, request.GetTopic()); err != nil {
		return nil, err
	} else if partitions > 0 {
		to = to.and("/partitions")
	}
	return &varvev1.DeleteTopicResponse{}, s.call(ctx, http.MethodDelete, to.and("?force=%v", request.GetForce()), nil, nil)
}

func (s adminService) CreateSubscription(ctx context.Context, request *varvev1.CreateSubscriptionRequest) (*varvev1.CreateSubscriptionResponse, error) {
	to, start := subscriptionRoute(request.GetTopic(), request.GetSubscription()), request.GetStart()
	properties, err := propertiesOf(request.GetQueue())
	if err != nil {
		return nil, err
	}
	body := map[string]any{"properties": properties}
	if start.GetEarliest() {
		body["ledgerId"], body["entryId"] = -1, -1
	}
	if start.GetId() == nil && start.GetTime() == nil {
		return &varvev1.CreateSubscriptionResponse{}, s.call(ctx, http.MethodPut, to.and("?replicated=%v", request.GetReplicated()), body, nil)
	}
	// The route that creates takes no time, and no id of a partition.
	if _, err = positionOf(start); err == nil {
		err = s.call(ctx, http.MethodPut, to, body, nil)
	}
	if err != nil {
		return nil, err
	}
	if err = s.seek(ctx, request.GetTopic(), request.GetSubscription(), start); err != nil {
		_ = s.call(ctx, http.MethodDelete, to, nil, nil) // The first failure is the one to report.
	}
	if err == nil && request.GetReplicated() {
		err = s.call(ctx, http.MethodPost, to.and("/replicatedSubscriptionStatus"), true, nil)
	}
	return &varvev1.CreateSubscriptionResponse{}, err
}

func (s adminService) DeleteSubscription(ctx context.Context, request *varvev1.DeleteSubscriptionRequest) (*varvev1.DeleteSubscriptionResponse, error) {
	to := subscriptionRoute(request.GetTopic(), request.GetSubscription()).and("?force=%v", request.GetForce())
	return &varvev1.DeleteSubscriptionResponse{}, s.call(ctx, http.MethodDelete, to, nil, nil)
}

func (s messagingService) Seek(ctx context.Context, request *varvev1.SeekRequest) (*varvev1.SeekResponse, error) {
	return &varvev1.SeekResponse{}, s.seek(ctx, request.GetTopic(), request.GetSubscription(), request.GetTo())
}

func (s *Server) seek(ctx context.Context, topic, subscription string, to *varvev1.Position) error {
	position, err := positionOf(to)
	if err != nil {
		return err
	} else if !to.GetEarliest() && !to.GetLatest() && to.GetTime() == nil && to.GetId() == nil {
		return invalid("a seek needs a position: earliest, latest, a time or an id")
	}
	id := position.Proto().GetId()
	if id == nil {
		millis := time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()
		if to.GetEarliest() || to.GetTime() != nil {
			millis = max(to.GetTime().AsTime().UnixMilli(), 0)
		}
		return s.call(ctx, http.MethodPost, subscriptionRoute(topic, subscription).and("/resetcursor/%d", millis), nil, nil)
	}
	if partitions, err := s.partitionsOf(ctx, topic); err != nil {
		return err
	} else if partitions > 0 && uint32(id.GetPartition()) >= partitions {
		return invalid("%s has no partition %d", topic, id.GetPartition())
	} else if partitions > 0 {
		whole, _ := service.ParseTopic(topic)                  // It has just been used.
		partition, _ := whole.PartitionName(id.GetPartition()) // It was checked at creation.
		topic = partition.String()
	}
	return s.call(ctx, http.MethodPost, subscriptionRoute(topic, subscription).and("/resetcursor"), map[string]int64{"ledgerId": id.GetLedger(), "entryId": id.GetEntry()}, nil)
}

func scopeRoute(scope *varvev1.Scope) route {
	const prefix = "/varve/policies/"
	switch of := scope.GetOf().(type) {
	case *varvev1.Scope_Tenant:
		return tenantRoute(prefix+"tenants/", of.Tenant)
	case *varvev1.Scope_Namespace:
		return namespaceRoute(prefix+"namespaces/", of.Namespace)
	case *varvev1.Scope_Topic:
		return topicRoute(prefix, of.Topic)
	}
	return route{path: prefix + "cluster"}
}

func (s adminService) ListPolicies(ctx context.Context, request *varvev1.ListPoliciesRequest) (*varvev1.ListPoliciesResponse, error) {
	response := &varvev1.ListPoliciesResponse{}
	return response, s.call(ctx, http.MethodGet, scopeRoute(request.GetScope()), nil, &response.Policies)
}

func (s adminService) SetPolicy(ctx context.Context, request *varvev1.SetPolicyRequest) (*varvev1.SetPolicyResponse, error) {
	p, err := policy.Named(request.GetName())
	if err == nil {
		_, err = p.Check(request.GetValue())
	}
	if err != nil {
		return nil, invalid("%v", err)
	}
	return &varvev1.SetPolicyResponse{}, s.call(ctx, http.MethodPut, scopeRoute(request.GetScope()).and("/%s", url.PathEscape(p.Name)), request.GetValue(), nil)
}

func (s adminService) UnsetPolicy(ctx context.Context, request *varvev1.UnsetPolicyRequest) (*varvev1.UnsetPolicyResponse, error) {
	p, err := policy.Named(request.GetName())
	if err != nil {
		return nil, invalid("%v", err)
	}
	return &varvev1.UnsetPolicyResponse{}, s.call(ctx, http.MethodDelete, scopeRoute(request.GetScope()).and("/%s", url.PathEscape(p.Name)), nil, nil)
}
