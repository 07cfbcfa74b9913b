package admin

import (
	"slices"

	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/policy"
)

func (rs routes) permissionRoutes() (table []route) {
	const reserved = namespacePath + "/permissions/subscription"
	lists := map[string][]string{}
	for _, in := range [][2]string{{namespacePath, " a namespace"}, {topicPath, " a topic"}} {
		path, what := in[0]+"/permissions", in[1]
		table = append(table, []route{
			{pattern: "GET " + path, needs: service.Administer, summary: "Get each role's actions on" + what, answer: rs.grants, gives: lists},
			{pattern: "POST " + path + "/{role}", needs: service.Administer, summary: "Set a role's actions on" + what, answer: rs.grant, takes: []string{}, audited: true},
			{pattern: "DELETE " + path + "/{role}", needs: service.Administer, summary: "Revoke a role's actions on" + what, answer: rs.revoke},
		}...)
	}
	return append(table, []route{
		{pattern: "GET " + reserved, needs: service.Administer, summary: "Get the roles that subscriptions are reserved to", answer: rs.reservations, gives: lists},
		{
			pattern: "POST " + reserved + "/{subscription}", needs: service.Administer, summary: "Reserve a subscription to some roles",
			answer: rs.reserve, takes: []string{}, audited: true,
		},
		{
			pattern: "DELETE " + namespacePath + "/permissions/{subscription}/{role}", needs: service.Administer,
			summary: "Take a role off a subscription; with none left, any consumer may use it", answer: rs.unreserve,
		},
	}...)
}

func listsOf[N interface{ GetNames() []string }](stored map[string]N) map[string][]string {
	lists := map[string][]string{}
	for key, set := range stored {
		lists[key] = set.GetNames()
	}
	return lists
}

// grants of a topic include its namespace's, as in Pulsar.
func (rs routes) grants(c call) (any, error) {
	own, err := rs.service.Scope(c.Context(), c.who, c.target())
	if err != nil {
		return nil, err
	}
	namespace, err := rs.service.Scope(c.Context(), c.who, c.target().At(policy.Namespace))
	all := listsOf(namespace.GetGrants())
	for role, actions := range listsOf(own.GetGrants()) {
		all[role] = slices.Compact(slices.Sorted(slices.Values(slices.Concat(all[role], actions))))
	}
	return all, err
}

func (rs routes) grant(c call) (any, error) {
	var actions []string
	if err := c.need(&actions, `a JSON list of actions, such as ["produce","consume"]`); err != nil {
		return nil, err
	}
	return nil, rs.service.Grant(c.Context(), c.who, c.target(), c.PathValue("role"), actions)
}

func (rs routes) revoke(c call) (any, error) {
	return nil, rs.service.Grant(c.Context(), c.who, c.target(), c.PathValue("role"), nil)
}

func (rs routes) reservations(c call) (any, error) {
	scope, err := rs.service.Scope(c.Context(), c.who, c.target())
	return listsOf(scope.GetSubscriptionRoles()), err
}

func (rs routes) reserve(c call) (any, error) {
	var roles []string
	if err := c.need(&roles, "a JSON list of roles"); err != nil {
		return nil, err
	}
	return nil, rs.service.Reserve(c.Context(), c.who, c.target(), c.subscription, func([]string) []string { return roles })
}

func (rs routes) unreserve(c call) (any, error) {
	return nil, rs.service.Reserve(c.Context(), c.who, c.target(), c.subscription, func(roles []string) []string {
		return slices.DeleteFunc(roles, func(role string) bool { return role == c.PathValue("role") })
	})
}
