package admin

import (
	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/policy"
)

func (rs routes) tenantRoutes() []route {
	const path = v2 + "/tenants/{tenant}"
	return []route{
		{pattern: "GET " + v2 + "/tenants", needs: service.Connect, summary: "List the tenants that the caller administers", answer: rs.listTenants, gives: []string{}},
		{pattern: "GET " + path, needs: service.Administer, summary: "Get a tenant", answer: rs.tenant, gives: service.Tenancy{}},
		{pattern: "PUT " + path, needs: service.Operate, creates: true, summary: "Create a tenant", answer: rs.createTenant, takes: service.Tenancy{}, audited: true},
		{pattern: "POST " + path, needs: service.Operate, summary: "Replace a tenant's admins and clusters", answer: rs.updateTenant, takes: service.Tenancy{}, audited: true},
		{pattern: "DELETE " + path, needs: service.Operate, summary: "Delete a tenant; with force, all that is in it too", answer: rs.deleteTenant, query: "force"},
	}
}

func namesOf(targets []policy.Target, err error) (any, error) {
	listed := []string{}
	for _, target := range targets {
		listed = append(listed, target.String())
	}
	return listed, err
}

func (rs routes) listTenants(c call) (any, error) {
	return namesOf(rs.service.Tenants(c.Context(), c.who))
}

func (rs routes) tenant(c call) (any, error) {
	return rs.service.Tenancy(c.Context(), c.who, c.target())
}

const tenancyForm = `JSON of the form {"adminRoles":[],"allowedClusters":[]}`

func (rs routes) createTenant(c call) (any, error) {
	var wanted service.Tenancy
	if err := c.decode(&wanted, tenancyForm); err != nil {
		return nil, err
	}
	return nil, rs.service.CreateTenant(c.Context(), c.who, c.target(), wanted)
}

func (rs routes) updateTenant(c call) (any, error) {
	var wanted service.Tenancy
	if err := c.need(&wanted, tenancyForm); err != nil {
		return nil, err
	}
	return nil, rs.service.UpdateTenant(c.Context(), c.who, c.target(), wanted)
}

func (rs routes) deleteTenant(c call) (any, error) {
	if c.flag("force") {
		namespaces, err := rs.service.Namespaces(c.Context(), c.who, c.target())
		for i := 0; i < len(namespaces) && err == nil; i++ {
			inner := c
			inner.topic.Namespace = namespaces[i].Namespace
			_, err = rs.deleteNamespace(inner)
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, rs.service.DeleteTenant(c.Context(), c.who, c.target())
}
