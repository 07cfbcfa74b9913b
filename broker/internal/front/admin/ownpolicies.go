package admin

import (
	"net/http"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/policy"
)

// ownPolicyRoutes take and give values as people write them, which Pulsar's units cannot always say.
func (rs routes) ownPolicyRoutes() (table []route) {
	for _, at := range []struct {
		path, what  string
		read, write service.Action
	}{
		{"cluster", "the cluster", service.Operate, service.Operate},
		{"tenants/{tenant}", "a tenant", service.Administer, service.Operate},
		{"namespaces/{tenant}/{namespace}", "a namespace", service.Look, service.Administer},
		{"{domain}/{tenant}/{namespace}/{topic}", "a topic", service.Look, service.Administer},
	} {
		path := "/varve/policies/" + at.path
		table = append(table, []route{
			{pattern: "GET " + path, needs: at.read, summary: "List the policies in force for " + at.what, answer: rs.listPolicies, gives: []listedPolicy{}},
			{pattern: "PUT " + path + "/{policy}", needs: at.write, summary: "Set a policy of " + at.what, answer: rs.changePolicyAsText, takes: plainText(""), audited: true},
			{pattern: "DELETE " + path + "/{policy}", needs: at.write, summary: "Remove a policy of " + at.what, answer: rs.changePolicyAsText},
		}...)
	}
	return table
}

type listedPolicy struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	Level string `json:"level"`
}

// listPolicies leaves out those that have no effect, unless they are set.
func (rs routes) listPolicies(c call) (any, error) {
	resolved, err := rs.service.Policies(c.Context(), c.who, c.target())
	var all []listedPolicy
	for _, p := range policy.Table {
		if setting := resolved.Settings[p.Name]; p.Reaches(c.target().Level()) && (p.Inert == "" || setting.Level != policy.Broker) {
			all = append(all, listedPolicy{p.Name, setting.Value, setting.Level.String()})
		}
	}
	return all, err
}

func (rs routes) changePolicyAsText(c call) (any, error) {
	p, err := policy.Named(c.PathValue("policy"))
	if err != nil {
		return nil, refusal.New(refusal.NotFound, "%v", err)
	}
	value := ""
	if c.Method == http.MethodPut {
		if value, err = p.Check(string(c.body)); err != nil {
			return nil, refuse(http.StatusPreconditionFailed, "%v", err)
		}
	}
	return nil, rs.service.SetPolicy(c.Context(), c.who, c.target(), p, value, "")
}
