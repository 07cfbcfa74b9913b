package admin

import (
	"cmp"
	"encoding/json"
	"net/http"

	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
)

func (rs routes) namespaceRoutes() []route {
	return []route{
		{pattern: "GET " + v2 + "/namespaces/{tenant}", needs: service.Administer, summary: "List a tenant's namespaces", answer: rs.listNamespaces, gives: []string{}},
		{pattern: "GET " + namespacePath, needs: service.Administer, summary: "Get all that a namespace sets", answer: rs.namespace, gives: map[string]any{}},
		{
			pattern: "PUT " + namespacePath, needs: service.Administer, creates: true, summary: "Create a namespace, with the policies in the body",
			answer: rs.createNamespace, takes: map[string]any{}, audited: true,
		},
		{
			pattern: "DELETE " + namespacePath, needs: service.Administer, summary: "Delete a namespace; with force, its topics too",
			answer: rs.deleteNamespace, query: "force",
		},
	}
}

func (rs routes) listNamespaces(c call) (any, error) {
	return namesOf(rs.service.Namespaces(c.Context(), c.who, c.target()))
}

type authPolicies struct {
	Namespace     map[string][]string            `json:"namespace_auth"`
	Topics        map[string]map[string][]string `json:"destination_auth"`
	Subscriptions map[string][]string            `json:"subscription_auth_roles"`
}

func (rs routes) namespace(c call) (any, error) {
	scope, err := rs.service.Scope(c.Context(), c.who, c.target())
	if err != nil {
		return nil, err
	}
	resolved, err := rs.service.Policies(c.Context(), c.who, c.target())
	bundles, bundlesErr := rs.bundles(c)
	all := map[string]any{
		"bundles": bundles, "properties": orEmpty(scope.GetProperties()), "deleted": scope.GetDeleting(), "backlog_quota_map": quotaMap(c, resolved),
		"auth_policies": authPolicies{listsOf(scope.GetGrants()), map[string]map[string][]string{}, listsOf(scope.GetSubscriptionRoles())},
	}
	for _, p := range policy.Table {
		if value := rs.valueOf(c, p, resolved); value != nil && p.Pulsar.ByCluster {
			all[p.Pulsar.Field] = map[string]any{rs.service.ClusterName(): value}
		} else if value != nil && p.Pulsar.Field != "" && p.Pulsar.QuotaType == "" {
			all[p.Pulsar.Field] = value
		}
	}
	return all, cmp.Or(err, bundlesErr)
}

func (rs routes) createNamespace(c call) (any, error) {
	var (
		fields map[string]json.RawMessage
		rest   struct {
			Auth       authPolicies `json:"auth_policies"`
			Properties map[string]string
		}
	)
	const form = "empty, or a JSON object of policies"
	if err := cmp.Or(c.decode(&fields, form), c.decode(&rest, form)); err != nil {
		return nil, err
	}
	if len(rest.Auth.Topics) > 0 {
		return nil, refuse(http.StatusPreconditionFailed, "destination_auth: a new namespace has no topics to grant")
	}
	wanted := service.NewNamespace{
		Policies: map[*policy.Policy]string{}, Grants: rest.Auth.Namespace, SubscriptionRoles: rest.Auth.Subscriptions, Properties: rest.Properties,
	}
	for _, p := range policy.Table {
		value, err := rs.fieldOf(p, fields)
		if err != nil {
			return nil, refuse(http.StatusPreconditionFailed, "%s: %v", p.Pulsar.Field, err)
		}
		if value != "" {
			wanted.Policies[p] = value
		}
	}
	return nil, rs.service.CreateNamespace(c.Context(), c.who, c.target(), wanted)
}

// fieldOf is empty unless a body sets the policy. Clients fill in defaults, which would hide the broker's values.
func (rs routes) fieldOf(p *policy.Policy, fields map[string]json.RawMessage) (string, error) {
	raw := fields[p.Pulsar.Field]
	if key := p.Pulsar.QuotaType; raw != nil && (key != "" || p.Pulsar.ByCluster) {
		var nested map[string]json.RawMessage
		if err := json.Unmarshal(raw, &nested); err != nil {
			return "", errNotAnObject
		}
		raw = nested[cmp.Or(key, rs.service.ClusterName())]
	}
	if text := string(raw); p.Pulsar.Field == "" || text == "" || text == "null" || text == `""` || text == "[]" {
		return "", nil
	}
	value, err := p.FromPulsar(raw)
	if value == p.Default && p.Pulsar.Applied {
		value = ""
	}
	return value, err
}

func (rs routes) deleteNamespace(c call) (any, error) {
	if !c.flag("force") {
		return nil, rs.service.DeleteNamespace(c.Context(), c.who, c.target(), nil)
	}
	return nil, rs.service.DeleteNamespace(c.Context(), c.who, c.target(), func(listed []service.Listed) error {
		var plain []names.Topic
		for _, topic := range listed {
			if topic.Partitions == 0 {
				plain = append(plain, topic.Name)
			}
		}
		err := rs.onEach(c.as(http.MethodDelete, ""), plain, loaded(rs, c, c.deleteTopic))
		for _, topic := range listed {
			if err == nil && topic.Partitions > 0 {
				err = rs.service.ForgetPartitioned(c.Context(), c.who, topic.Name, topic.Partitions)
			}
		}
		return err
	})
}
