package cli

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/names"
)

// lists is each role's actions, or each subscription's roles.
type lists map[string][]string

// describe separates columns by tabs.
func (l lists) describe(header, ifEmpty string) string {
	if len(l) == 0 {
		return ifEmpty
	}
	var text strings.Builder
	text.WriteString(header)
	for _, key := range slices.Sorted(maps.Keys(l)) {
		fmt.Fprintf(&text, "%s\t%s\n", printable(key), listed(l[key]))
	}
	return text.String()
}

// grantable is a namespace or a topic.
type grantable struct{ noun, name, path string }

func grantableNamespace(name string) grantable {
	return grantable{"namespace", name, namespacePath(name) + "/permissions"}
}

func grantableTopic(text string) grantable {
	topic := checkedTopic(text)
	return grantable{"topic", printable(topic.String()), topicPath(topic) + "/permissions"}
}

func (a admin) lists(path string) (l lists, err error) {
	l = lists{}
	err = a.get(path, &l)
	return l, err
}

func (a admin) describeGrants(on grantable) (answer, error) {
	grants, err := a.lists(on.path)
	if err != nil {
		return answer{}, err
	}
	return answer{align(grants.describe("ROLE\tACTIONS\n", "No role has a grant on "+on.name+".\n")), fields{"grants": grants}}, nil
}

func (a admin) grant(on grantable, role string, actions []string) (answer, error) {
	return a.change(http.MethodPost, on.path+"/"+url.PathEscape(role), asJSON(actions), "Granted %s on %s to role %q.", listed(actions), on.name, role)
}

// revoke refuses a role with no grant, since the server would take a misspelt one without a word.
func (a admin) revoke(on grantable, role string) (answer, error) {
	if before, err := a.lists(on.path); err != nil {
		return answer{}, err
	} else if len(before[role]) == 0 {
		return answer{}, coded(exitNotFound, fmt.Errorf("role %q has no grant on %s; `varve %s permissions` shows who has", role, on.name, on.noun))
	} else if a.readOnly {
		return forecast(fmt.Sprintf("revoking the grant of role %q on %s", role, on.name),
			fmt.Sprintf("Takes away what it is granted on the %s itself. In all it now has %s there.", on.noun, listed(before[role])),
			"Detaches the clients that rely on that. No message is deleted.").with("actions", before[role]), nil
	}
	done, err := a.change(http.MethodDelete, on.path+"/"+url.PathEscape(role), "", "Revoked the grant of role %q on %s.", role, on.name)
	if err != nil {
		return answer{}, err
	}
	after, err := a.lists(on.path)
	if len(after[role]) > 0 {
		done = done.and(said("It still has %s, from the namespace.", listed(after[role])))
	}
	return done, err
}

func (a admin) reserve(in grantable, subscription, role string) (answer, error) {
	reserved, err := a.lists(in.path + "/subscription")
	if err != nil {
		return answer{}, err
	}
	roles := slices.Compact(slices.Sorted(slices.Values(append(reserved[subscription], role))))
	return a.change(http.MethodPost, in.path+"/subscription/"+names.EscapeSubscription(subscription), asJSON(roles),
		"Subscription %q in %s is reserved to %s.", subscription, in.name, listed(roles))
}

func (a admin) unreserve(in grantable, subscription, role string) (answer, error) {
	reserved, err := a.lists(in.path + "/subscription")
	if err != nil {
		return answer{}, err
	}
	if !slices.Contains(reserved[subscription], role) {
		return answer{}, coded(exitNotFound, fmt.Errorf("subscription %q in %s is not reserved to role %q; see `varve namespace permissions %[2]s`", subscription, in.name, role))
	}
	now := "is no longer reserved: any role that may consume can use it"
	if others := slices.DeleteFunc(reserved[subscription], func(other string) bool { return other == role }); len(others) > 0 {
		now = "is reserved to " + listed(others)
	}
	if a.readOnly {
		return forecast(fmt.Sprintf("taking role %q off subscription %q in %s", role, subscription, in.name), "Afterwards it "+now+"."), nil
	}
	return a.change(http.MethodDelete, in.path+"/"+names.EscapeSubscription(subscription)+"/"+url.PathEscape(role), "", "Subscription %q in %s %s.", subscription, in.name, now)
}

func isGrantee(role string) error {
	if role == "." || role == ".." {
		return fmt.Errorf("role name %q cannot be a part of a path", role)
	}
	return isRole(role)
}

func addActionsFlag(command *cobra.Command, actions *[]string) {
	command.Flags().Var(flagvalue.List(actions, "actions", func(action string) error {
		if action != "produce" && action != "consume" && action != "replicate" {
			return fmt.Errorf("%s is not produce, consume or replicate", names.Quote(action))
		}
		return nil
	}), "actions", "any of produce, consume and replicate, separated by commas, in place of what the role has here")
}

func newNamespacePermissions() *cobra.Command {
	return adminCommand(&cobra.Command{
		Use:     "permissions TENANT/NAMESPACE",
		Short:   "Show a namespace's grants and reserved subscriptions",
		Example: "  varve namespace permissions acme/orders",
		Args:    takes(isNamespace),
	}, func(server admin, args []string) (answer, error) {
		on := grantableNamespace(args[0])
		grants, err := server.describeGrants(on)
		if err != nil {
			return answer{}, err
		}
		reserved, err := server.lists(on.path + "/subscription")
		return grants.followedBy(align(reserved.describe("\nSUBSCRIPTION\tRESERVED TO\n", ""))).with("reservedSubscriptions", reserved), err
	})
}

func newNamespaceGrant() *cobra.Command {
	var (
		actions      []string
		subscription string
	)
	command := adminCommand(&cobra.Command{
		Use:   "grant TENANT/NAMESPACE ROLE",
		Short: "Let a role produce or consume in a namespace, or reserve a subscription to it",
		Long: `Let a role produce or consume on every topic of a namespace.

With --subscription, the role joins those that alone may use that name on the
namespace's topics. To use it, the role must also be allowed to consume.`,
		Example: `  varve namespace grant acme/orders shop --actions produce
  varve namespace grant acme/orders billing --actions consume --subscription invoices`,
		Args: takes(isNamespace, isGrantee),
	}, func(server admin, args []string) (done answer, err error) {
		on := grantableNamespace(args[0])
		if subscription != "" {
			done, err = server.reserve(on, subscription, args[1])
		}
		if err != nil || len(actions) == 0 {
			return done, err
		}
		granted, err := server.grant(on, args[1], actions)
		return done.and(granted), err
	})
	addActionsFlag(command, &actions)
	command.Flags().VarP(flagvalue.Text(&subscription, "name", isSubscription), "subscription", "s", "reserve this subscription to the role")
	command.MarkFlagsOneRequired("actions", "subscription")
	return command
}

func newNamespaceRevoke() *cobra.Command {
	var subscription string
	command := adminCommand(&cobra.Command{
		Use:     "revoke TENANT/NAMESPACE ROLE",
		Short:   "Take away a role's grant on a namespace",
		Long:    "Take away a role's grant on a namespace, and detach the clients that relied on it. Its grants on topics stay.",
		Example: "  varve namespace revoke acme/orders shop",
		Args:    takes(isNamespace, isGrantee),
	}, func(server admin, args []string) (answer, error) {
		if subscription != "" {
			return server.unreserve(grantableNamespace(args[0]), subscription, args[1])
		}
		return server.revoke(grantableNamespace(args[0]), args[1])
	})
	addDryRunFlag(command)
	command.Flags().VarP(flagvalue.Text(&subscription, "name", isSubscription), "subscription", "s", "only take the role off this reserved subscription; with none left, any consumer may use it")
	return command
}

func newTopicPermissions() *cobra.Command {
	return adminCommand(&cobra.Command{
		Use:     "permissions TOPIC",
		Short:   "Show the grants on a topic, with those of its namespace",
		Example: "  varve topic permissions acme/orders/paid",
		Args:    takes(isTopic),
	}, func(server admin, args []string) (answer, error) {
		return server.describeGrants(grantableTopic(args[0]))
	})
}

func newTopicGrant() *cobra.Command {
	var actions []string
	command := adminCommand(&cobra.Command{
		Use:     "grant TOPIC ROLE",
		Short:   "Let a role produce or consume on one topic, which must exist",
		Example: "  varve topic grant acme/orders/paid auditor --actions consume",
		Args:    takes(isTopic, isGrantee),
	}, func(server admin, args []string) (answer, error) {
		return server.grant(grantableTopic(args[0]), args[1], actions)
	})
	addActionsFlag(command, &actions)
	command.MarkFlagsOneRequired("actions")
	return command
}

func newTopicRevoke() *cobra.Command {
	command := adminCommand(&cobra.Command{
		Use:     "revoke TOPIC ROLE",
		Short:   "Take away a role's grant on a topic",
		Long:    "Take away a role's grant on a topic, and detach the clients that relied on it. Its grant on the namespace stays.",
		Example: "  varve topic revoke acme/orders/paid auditor",
		Args:    takes(isTopic, isGrantee),
	}, func(server admin, args []string) (answer, error) {
		return server.revoke(grantableTopic(args[0]), args[1])
	})
	addDryRunFlag(command)
	return command
}
