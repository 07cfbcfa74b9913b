package admin

import (
	"slices"

	"github.com/varve-io/varve/broker/internal/service"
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

func (rs routes) grants(c call) (any, error) {
	return rs.service.Grants(c.Context(), c.who, c.target())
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
