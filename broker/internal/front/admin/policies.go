package admin

import (
	"net/http"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/policy"
)

func (rs routes) addPolicies() {
	for _, p := range policy.Table {
		rs.addPulsarPolicy(p, namespacePath+"/"+p.Pulsar.Namespace, "")
		if p.Pulsar.Topic != "" {
			rs.addPulsarPolicy(p, topicPath+"/"+p.Pulsar.Topic, p.Pulsar.TopicParameter)
		}
	}
	rs.handle("GET "+namespacePath, rs.namespacePolicies)

	// These take and give values as people write them, which Pulsar's units cannot always say.
	for _, path := range []string{"/varve/policies/namespaces/{tenant}/{namespace}", "/varve/policies/{domain}/{tenant}/{namespace}/{topic}"} {
		rs.handle("GET "+path, rs.listPolicies)
		rs.handle("PUT "+path+"/{policy}", rs.changePolicyAsText)
		rs.handle("DELETE "+path+"/{policy}", rs.changePolicyAsText)
	}
}

func (c call) target() policy.Target { return policy.Target(c.topic) }

// addPulsarPolicy takes the query parameter that carries the value, if the body does not.
func (rs routes) addPulsarPolicy(p *policy.Policy, path, parameter string) {
	rs.handle("GET "+path, localOnly(func(c call) (any, error) {
		resolved, err := rs.service.Policies(c.Context(), c.who, c.target())
		if setting := resolved.Settings[p.Name]; err == nil && (c.flag("applied") || setting.Level == c.target().Level()) {
			return p.ToPulsar(setting.Value), nil
		}
		return nil, err
	}))
	rs.handle("POST "+path, localOnly(func(c call) (any, error) {
		if parameter != "" {
			if !c.URL.Query().Has(parameter) {
				return nil, refuse(http.StatusPreconditionFailed, "%s: give the value as the query parameter %s", p.Name, parameter)
			}
			c.body = []byte(c.URL.Query().Get(parameter))
		}
		value, err := p.FromPulsar(c.body)
		if err != nil {
			return nil, reworded(http.StatusPreconditionFailed, p.Pulsar.Refusal, err)
		}
		return nil, rs.service.SetPolicy(c.Context(), c.who, c.target(), p, value)
	}))
	rs.handle("DELETE "+path, localOnly(func(c call) (any, error) {
		return nil, rs.service.SetPolicy(c.Context(), c.who, c.target(), p, "")
	}))
}

func localOnly(answer route) route {
	return func(c call) (any, error) {
		if c.flag("isGlobal") {
			return nil, refusal.New(refusal.Unsupported, "this server does not support global policies")
		}
		return answer(c)
	}
}

// namespacePolicies gives only those that the namespace sets itself.
func (rs routes) namespacePolicies(c call) (any, error) {
	resolved, err := rs.service.Policies(c.Context(), c.who, c.target())
	own := map[string]any{}
	for _, p := range policy.Table {
		if setting := resolved.Settings[p.Name]; setting.Level == policy.Namespace {
			own[p.Pulsar.Field] = p.ToPulsar(setting.Value)
		}
	}
	return own, err
}

func (rs routes) listPolicies(c call) (any, error) {
	type listed struct {
		Name  string `json:"name"`
		Value string `json:"value"`
		Level string `json:"level"`
	}
	resolved, err := rs.service.Policies(c.Context(), c.who, c.target())
	var all []listed
	for _, p := range policy.Table {
		setting := resolved.Settings[p.Name]
		all = append(all, listed{p.Name, setting.Value, setting.Level.String()})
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
	return nil, rs.service.SetPolicy(c.Context(), c.who, c.target(), p, value)
}
