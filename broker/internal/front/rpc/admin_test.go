package rpc_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/varve-io/varve/proto/varve/v1"
)

func TestEverydayAdministration(t *testing.T) {
	r := start(t)
	const topic, odd = "acme/shop/a b%", "100% a+b"
	must(r.CreateTenant(r.ctx, &pb.CreateTenantRequest{Tenant: "acme"}))
	wantStatus(t, errOf(r.CreateTenant(r.ctx, &pb.CreateTenantRequest{Tenant: "acme"})), codes.AlreadyExists, "EXISTS", "acme")
	wantStatus(t, errOf(r.CreateTenant(r.ctx, &pb.CreateTenantRequest{Tenant: "../clusters/x"})), codes.InvalidArgument, "INVALID", "tenant")
	must(r.UpdateTenant(r.ctx, &pb.UpdateTenantRequest{Tenant: "acme", Tenancy: &pb.Tenancy{AdminRoles: []string{"ops"}}}))
	tenancy := must(r.GetTenant(r.ctx, &pb.GetTenantRequest{Tenant: "acme"})).GetTenancy()
	wantSame(t, fmt.Sprint(tenancy.GetAdminRoles(), tenancy.GetClusters(), must(r.ListTenants(r.ctx, &pb.ListTenantsRequest{})).GetTenants()), "[ops] [standalone] [acme public]")
	must(r.CreateNamespace(r.ctx, &pb.CreateNamespaceRequest{Namespace: "acme/shop"}))
	wantSame(t, must(r.ListNamespaces(r.ctx, &pb.ListNamespacesRequest{Tenant: "acme"})).GetNamespaces(), []string{"acme/shop"})

	must(r.CreateTopic(r.ctx, &pb.CreateTopicRequest{Topic: topic, Partitions: 2}))
	must(r.CreateTopic(r.ctx, &pb.CreateTopicRequest{Topic: "acme/shop/plain"}))
	must(r.GrowTopic(r.ctx, &pb.GrowTopicRequest{Topic: topic, Partitions: 3}))
	wantStatus(t, errOf(r.GrowTopic(r.ctx, &pb.GrowTopicRequest{Topic: topic, Partitions: 1})), codes.InvalidArgument, "INVALID", "cannot have fewer")
	request := requestOf("0", "1")
	request.Topic = topic
	id := must(r.Publish(r.ctx, request)).GetIds()[0]
	for name, at := range map[string]*pb.Position{
		odd: earliest, "end": nil, "id": {At: &pb.Position_Id{Id: id}}, "time": {At: &pb.Position_Time{Time: timestamppb.New(time.Now().Add(-time.Hour))}},
	} {
		must(r.CreateSubscription(r.ctx, &pb.CreateSubscriptionRequest{Topic: topic, Subscription: name, Start: at, Replicated: name == "time"}))
	}
	must(r.DeleteSubscription(r.ctx, &pb.DeleteSubscriptionRequest{Topic: topic, Subscription: "end"}))
	var said []string
	for _, s := range must(r.GetTopic(r.ctx, &pb.GetTopicRequest{Topic: topic})).GetSubscriptions() {
		said = append(said, fmt.Sprint(s.GetName(), " ", s.GetBacklog(), s.GetReplicated()))
	}
	for _, listed := range must(r.ListTopics(r.ctx, &pb.ListTopicsRequest{Namespace: "acme/shop"})).GetTopics() {
		said = append(said, fmt.Sprint(listed.GetName(), " ", listed.GetPartitions()))
	}
	wantSame(t, said, []string{odd + " 2 false", "id 2 false", "time 2 true", "persistent://" + topic + " 3", "persistent://acme/shop/plain 0"})

	namespace, ofTopic := &pb.Scope{Of: &pb.Scope_Namespace{Namespace: "acme/shop"}}, &pb.Scope{Of: &pb.Scope_Topic{Topic: topic}}
	ttl := func() string {
		policies := must(r.ListPolicies(r.ctx, &pb.ListPoliciesRequest{Scope: ofTopic})).GetPolicies()
		p := policies[slices.IndexFunc(policies, func(p *pb.Policy) bool { return p.GetName() == "ttl" })]
		return p.GetValue() + " " + p.GetLevel()
	}
	must(r.SetPolicy(r.ctx, &pb.SetPolicyRequest{Scope: namespace, Name: "ttl", Value: "7d"}))
	wantSame(t, ttl(), "7d namespace")
	must(r.UnsetPolicy(r.ctx, &pb.UnsetPolicyRequest{Scope: namespace, Name: "ttl"}))
	wantSame(t, ttl(), "none broker")
	wantStatus(t, errOf(r.SetPolicy(r.ctx, &pb.SetPolicyRequest{Scope: namespace, Name: "ttl", Value: "soon"})), codes.InvalidArgument, "INVALID", "soon")

	wantStatus(t, errOf(r.DeleteNamespace(r.ctx, &pb.DeleteNamespaceRequest{Namespace: "acme/shop"})), codes.FailedPrecondition, "REFUSED", "acme/shop")
	must(r.DeleteTopic(r.ctx, &pb.DeleteTopicRequest{Topic: topic}))
	wantStatus(t, errOf(r.GetTopic(r.ctx, &pb.GetTopicRequest{Topic: topic})), codes.NotFound, "NOT_FOUND", "does not exist")
	must(r.DeleteNamespace(r.ctx, &pb.DeleteNamespaceRequest{Namespace: "acme/shop", Force: true}))
	must(r.DeleteTenant(r.ctx, &pb.DeleteTenantRequest{Tenant: "acme"}))
}
