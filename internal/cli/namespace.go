package cli

import (
	"fmt"
	"net/http"
	"regexp"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/preview"
)

func newNamespace() *cobra.Command {
	return newGroup("namespace", "Manage namespaces, and who may use them", newNamespaceList(), newNamespaceCreate(), newNamespaceDelete(),
		newNamespacePermissions(), newNamespaceGrant(), newNamespaceRevoke(), newNamespaceUnload(), newNamespaceBundles(), newNamespaceSplit())
}

func newNamespaceList() *cobra.Command {
	return adminCommand(&cobra.Command{
		Use:     "list [TENANT]",
		Short:   "List a tenant's namespaces",
		Long:    "List the namespaces of a tenant, which is " + names.DefaultTenant + " unless one is named.",
		Example: "  varve namespace list acme",
		Args:    mayTake(isTenant),
	}, func(server admin, args []string) (answer, error) {
		tenant := append(args, names.DefaultTenant)[0]
		return server.list(namespacePath(tenant), tenant+" has no namespaces.")
	})
}

func newNamespaceCreate() *cobra.Command {
	return adminCommand(&cobra.Command{
		Use:     "create TENANT/NAMESPACE",
		Short:   "Create a namespace",
		Example: "  varve namespace create acme/orders",
		Args:    takes(isNamespace),
	}, func(server admin, args []string) (answer, error) {
		return server.change(http.MethodPut, namespacePath(args[0]), "", "Created namespace %s.", args[0])
	})
}

func newNamespaceDelete() *cobra.Command {
	var force bool
	command := destructiveCommand(&cobra.Command{
		Use:     "delete TENANT/NAMESPACE",
		Short:   "Delete a namespace that has no topic, with its policies and grants",
		Example: "  varve namespace delete acme/orders --force --dry-run",
		Args:    takes(isNamespace),
	}, func(server admin, args []string) (answer, error) {
		target, _ := parseTarget(args[0]) // It was checked.
		return server.foreseeDeletion("namespace "+args[0], target, "", force, func(e preview.Effect) string { return having(e.DeletedTopics, "topic") })
	}, func(server admin, args []string) (answer, error) {
		return server.deleteHolder(namespacePath(args[0]), "namespace "+args[0], force)
	})
	command.Flags().BoolVar(&force, "force", false, "delete its topics and messages too")
	return command
}

var bundleForm = regexp.MustCompile(`^0x[0-9a-f]{8}_0x[0-9a-f]{8}$`)

func isBundle(text string) error {
	if !bundleForm.MatchString(text) {
		return fmt.Errorf("%s is not a bundle like 0x00000000_0x10000000; `varve namespace bundles` lists them", names.Quote(text))
	}
	return nil
}

func newNamespaceUnload() *cobra.Command {
	var bundle string
	command := adminCommand(&cobra.Command{
		Use:     "unload TENANT/NAMESPACE",
		Short:   "Close a namespace's topics on their brokers",
		Long:    "Close a namespace's topics on their brokers. Nothing is lost, and their clients attach again by themselves.",
		Example: "  varve namespace unload acme/orders",
		Args:    takes(isNamespace),
	}, func(server admin, args []string) (answer, error) {
		what := args[0]
		if bundle != "" {
			what += "/" + bundle
		}
		return server.change(http.MethodPut, namespacePath(what)+"/unload", "", "Unloaded the topics of %s.", what)
	})
	command.Flags().Var(flagvalue.Text(&bundle, "range", isBundle), "bundle", "only those of this bundle")
	return command
}

func newNamespaceBundles() *cobra.Command {
	return adminCommand(&cobra.Command{
		Use:     "bundles TENANT/NAMESPACE",
		Short:   "List a namespace's bundles",
		Long:    "List a namespace's bundles. `varve cluster status --bundles` shows their owners.",
		Example: "  varve namespace bundles acme/orders",
		Args:    takes(isNamespace),
	}, func(server admin, args []string) (answer, error) {
		var bundles struct{ Boundaries []string }
		if err := server.get(namespacePath(args[0])+"/bundles", &bundles); err != nil {
			return answer{}, err
		}
		var ranges []string
		for i := 1; i < len(bundles.Boundaries); i++ {
			ranges = append(ranges, bundles.Boundaries[i-1]+"_"+bundles.Boundaries[i])
		}
		return nameList(ranges, args[0]+" has no bundles."), nil
	})
}

func newNamespaceSplit() *cobra.Command {
	return adminCommand(&cobra.Command{
		Use:     "split TENANT/NAMESPACE BUNDLE",
		Short:   "Halve a bundle of a cluster, for good",
		Example: "  varve namespace split acme/orders 0x00000000_0x10000000",
		Args:    takes(isNamespace, isBundle),
	}, func(server admin, args []string) (answer, error) {
		bundle := args[0] + "/" + args[1]
		return server.change(http.MethodPut, namespacePath(bundle)+"/split", "", "Split %s.", bundle)
	})
}
