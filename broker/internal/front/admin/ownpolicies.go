package admin

import (
	"cmp"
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
	Name   string `json:"name"`
	Value  string `json:"value"`
	Level  string `json:"level"`
	Help   string `json:"help"`
	Syntax string `json:"syntax"`
	// Settable means at this level, by this caller. Destroys means that a change can delete messages.
	Settable bool `json:"settable"`
	Destroys bool `json:"destroys"`
	// Inherited is what removing it would leave, if it is set at this level.
	Inherited *inheritedPolicy `json:"inherited,omitempty"`
}

type inheritedPolicy struct {
	Value string `json:"value"`
	Level string `json:"level"`
}

// listPolicies leaves out those that have no effect, unless they are set.
func (rs routes) listPolicies(c call) (any, error) {
	resolved, err := rs.service.Policies(c.Context(), c.who, c.target())
	var all []listedPolicy
	level := c.target().Level()
	for _, p := range policy.Table {
		if setting := resolved.Settings[p.Name]; p.Reaches(level) && (p.Inert == "" || setting.Level != policy.Broker) {
			listed := listedPolicy{
				Name: p.Name, Value: setting.Value, Level: setting.Level.String(), Help: cmp.Or(p.Inert, p.Help), Syntax: p.Syntax,
				Settable: p.Has(level) && rs.service.May(c.who, service.ToSet(p, level), c.target()), Destroys: p.Destroys(),
			}
			if wider, setsOwn := rs.service.Inherited(c.target(), p); setsOwn {
				listed.Inherited = &inheritedPolicy{wider.Value, wider.Level.String()}
			}
			all = append(all, listed)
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
