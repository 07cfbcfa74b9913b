package admin

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
)

// configurationRoutes are the cluster's policies, by Pulsar's names for them and by ours.
func (rs routes) configurationRoutes() []route {
	const path = v2 + "/brokers/configuration"
	values := map[string]string{}
	return []route{
		{pattern: "GET " + path, needs: service.Operate, summary: "List what dynamic configuration can set", answer: settingNames, gives: []string{}},
		{pattern: "GET " + path + "/values", needs: service.Operate, summary: "Get what it sets", answer: rs.configured, gives: values},
		{pattern: "GET " + path + "/runtime", needs: service.Operate, summary: "Get the values in force on this broker", answer: rs.inForce, gives: values},
		{pattern: "POST " + path + "/{name}/{value}", needs: service.Operate, summary: "Set a value on every broker", answer: rs.configure, gives: values, audited: true},
		{pattern: "DELETE " + path + "/{name}", needs: service.Operate, summary: "Go back to each broker's flag", answer: rs.configure, gives: values},
	}
}

func settings() map[string]*policy.Policy {
	byName := map[string]*policy.Policy{}
	for _, p := range policy.Table {
		if p.Has(policy.Cluster) {
			byName[p.Name], byName[cmp.Or(p.Pulsar.Setting, p.Name)] = p, p
		}
	}
	return byName
}

func isSwitch(p *policy.Policy) bool { return p.Default == "on" || p.Default == "off" }

func settingNames(call) (any, error) { return slices.Sorted(maps.Keys(settings())), nil }

func (rs routes) configured(c call) (any, error) {
	scope, err := rs.service.Scope(c.Context(), c.who, policy.Target{})
	values, byName := map[string]string{}, settings()
	maps.Copy(values, scope.GetPolicies())
	for name, written := range scope.GetProperties() {
		if p := byName[name]; p != nil {
			delete(values, p.Name)
		}
		values[name] = written
	}
	return values, err
}

func (rs routes) inForce(c call) (any, error) {
	resolved, err := rs.service.Policies(c.Context(), c.who, policy.Target{})
	values := map[string]string{"clusterName": rs.service.ClusterName()}
	for _, p := range settings() {
		value := resolved.Settings[p.Name].Value
		if values[p.Name] = value; isSwitch(p) && p.Pulsar.Setting != "" {
			values[p.Pulsar.Setting] = fmt.Sprint(strings.HasPrefix(value, "on"))
		} else if p.Pulsar.Setting != "" {
			values[p.Pulsar.Setting] = fmt.Sprint(p.ToPulsar(value))
		}
	}
	return values, err
}

func (rs routes) configure(c call) (any, error) {
	name, written, value := c.PathValue("name"), c.PathValue("value"), ""
	p := settings()[name]
	var err error
	switch {
	case p == nil:
		return nil, refuse(http.StatusPreconditionFailed, "%s is not dynamic configuration", names.Quote(name))
	case c.Method == http.MethodDelete:
	case name == p.Name:
		value, err = p.Check(written)
		written = ""
	case isSwitch(p):
		// Pulsar takes any other text for false, and its Go client's tests rely on that.
		value = map[bool]string{true: "on", false: "off"}[strings.EqualFold(written, "true")]
	default:
		value, err = p.FromPulsar([]byte(written))
	}
	if err != nil {
		return nil, refuse(http.StatusPreconditionFailed, "%v", err)
	}
	// The Go client wants 200 here, and Java's waits for ever if that has no body.
	return map[string]string{}, rs.service.Configure(c.Context(), c.who, p, value, written)
}
