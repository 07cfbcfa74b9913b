package cli

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/internal/preview"
)

const tenantsPath = "/admin/v2/tenants"

func newTenant() *cobra.Command {
	return newGroup("tenant", "Manage tenants", newTenantList(), newTenantCreate(), newTenantShow(), newTenantSet(), newTenantDelete())
}

type tenancy struct {
	Admins   []string `json:"adminRoles"`
	Clusters []string `json:"allowedClusters"`
}

func addTenancyFlags(command *cobra.Command, t *tenancy) {
	command.Flags().Var(flagvalue.List(&t.Admins, "roles", isRole).OrEmpty([]string{}), "admins", "the roles that run it, separated by commas; '' for none")
	command.Flags().Var(flagvalue.List(&t.Clusters, "names", isCluster).OrEmpty([]string{}), "clusters", "the clusters that it may use, separated by commas; '' for this one")
}

func newTenantList() *cobra.Command {
	return adminCommand(&cobra.Command{
		Use:     "list",
		Short:   "List the tenants that you administer",
		Example: "  varve tenant list",
		Args:    cobra.NoArgs,
	}, func(server admin, _ []string) (answer, error) {
		return server.list(tenantsPath, "There is no tenant that you administer.")
	})
}

func newTenantCreate() *cobra.Command {
	var wanted tenancy
	command := adminCommand(&cobra.Command{
		Use:     "create TENANT",
		Short:   "Create a tenant",
		Example: "  varve tenant create acme --admins alice,bob",
		Args:    takes(isTenant),
	}, func(server admin, args []string) (answer, error) {
		return server.change(http.MethodPut, tenantsPath+"/"+args[0], asJSON(wanted), "Created tenant %s.", args[0])
	})
	addTenancyFlags(command, &wanted)
	return command
}

func newTenantShow() *cobra.Command {
	return adminCommand(&cobra.Command{
		Use:     "show TENANT",
		Short:   "Show a tenant's admins, namespaces and quotas",
		Example: "  varve tenant show acme",
		Args:    takes(isTenant),
	}, func(server admin, args []string) (answer, error) {
		var (
			t          tenancy
			namespaces []string
		)
		if err := server.get(tenantsPath+"/"+args[0], &t); err != nil {
			return answer{}, err
		}
		if err := server.get(namespacePath(args[0]), &namespaces); err != nil {
			return answer{}, err
		}
		quotas, err := server.policies(policy.Target{Tenant: args[0]})
		if err != nil {
			return answer{}, err
		}
		clusters := cmp.Or(strings.Join(t.Clusters, ", "), "this one")
		return answer{align(fmt.Sprintf("Tenant\t%s\nAdmins\t%s\nClusters\t%s\nNamespaces\t%s\n\n%s",
			args[0], listed(t.Admins), clusters, listed(namespaces), describePolicies(quotas))),
			fields{"admins": orNothing(t.Admins), "clusters": orNothing(t.Clusters), "namespaces": orNothing(namespaces), "policies": orNothing(quotas)},
		}, nil
	})
}

func newTenantSet() *cobra.Command {
	var given tenancy
	command := &cobra.Command{
		Use:     "set TENANT",
		Short:   "Replace a tenant's admins or clusters",
		Long:    "Replace a tenant's admins or clusters. The list that is not given stays as `varve tenant show` has it.",
		Example: "  varve tenant set acme --admins alice,carol",
		Args:    takes(isTenant),
	}
	adminCommand(command, func(server admin, args []string) (answer, error) {
		var t tenancy
		path := tenantsPath + "/" + args[0]
		if err := server.get(path, &t); err != nil {
			return answer{}, err
		}
		if command.Flags().Changed("admins") {
			t.Admins = given.Admins
		}
		if command.Flags().Changed("clusters") {
			t.Clusters = given.Clusters
		}
		return server.change(http.MethodPost, path, asJSON(t), "Updated tenant %s. Its admins: %s.", args[0], listed(t.Admins))
	})
	addTenancyFlags(command, &given)
	command.MarkFlagsOneRequired("admins", "clusters")
	return command
}

func newTenantDelete() *cobra.Command {
	var force bool
	command := destructiveCommand(&cobra.Command{
		Use:     "delete TENANT",
		Short:   "Delete a tenant that has no namespace",
		Example: "  varve tenant delete acme --force --dry-run",
		Args:    takes(isTenant),
	}, func(server admin, args []string) (answer, error) {
		return server.foreseeDeletion("tenant "+args[0], policy.Target{Tenant: args[0]}, "", force, func(e preview.Effect) string { return having(e.DeletedNamespaces, "namespace") })
	}, func(server admin, args []string) (answer, error) {
		return server.deleteHolder(tenantsPath+"/"+args[0], "tenant "+args[0], force)
	})
	command.Flags().BoolVar(&force, "force", false, "delete its namespaces, topics and messages too")
	return command
}

// deleteHolder deletes a tenant or a namespace.
func (a admin) deleteHolder(path, what string, force bool) (answer, error) {
	done, err := a.change(http.MethodDelete, fmt.Sprint(path, "?force=", force), "", "Deleted %s.", what)
	if hasStatus(err, http.StatusConflict) && !force {
		err = fmt.Errorf("%w; delete them, or add --force", err)
	}
	return done, err
}
