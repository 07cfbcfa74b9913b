package cli

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/internal/preview"
)

// No topic or namespace can be written like these, and an empty variable in a script cannot widen a target to one.
const tenantScheme, clusterTarget = "tenant://", "cluster://"

const targetHelp = `A TARGET is a topic, a namespace (TENANT/NAMESPACE), a tenant (` + tenantScheme + `TENANT) or the
cluster (` + clusterTarget + `). The narrowest value wins, and any of them beats a broker's flag.`

const replicationPolicy = "replication-clusters"

func newPolicy() *cobra.Command {
	return newGroup("policy", "Manage the policies of topics, namespaces, tenants and the cluster", newPolicyList(), newPolicySet(), newPolicyUnset())
}

func parseTarget(text string) (policy.Target, error) {
	if rest, found := strings.CutPrefix(text, clusterTarget); found && rest != "" {
		return policy.Target{}, fmt.Errorf("%s takes no name: it is the cluster at --admin-url", clusterTarget)
	} else if found {
		return policy.Target{}, nil
	}
	if tenant, found := strings.CutPrefix(text, tenantScheme); found {
		return policy.Target{Tenant: tenant}, isTenant(tenant)
	}
	if tenant, namespace, _ := strings.Cut(text, "/"); strings.Count(text, "/") == 1 {
		return policy.Target{Tenant: tenant, Namespace: namespace}, isNamespace(text)
	}
	topic, err := names.ParseTopic(text)
	return policy.Target(topic), err
}

func levelsOf(p *policy.Policy) string {
	var levels []string
	for _, level := range p.Levels {
		levels = append(levels, level.String())
	}
	return strings.Join(levels, ", ")
}

// atItsLevel takes a checked target and policy. It catches a tenant that is written as a bare word.
func atItsLevel(_ *cobra.Command, args []string) error {
	target, _ := parseTarget(args[0])
	p, _ := policy.Named(args[1])
	if p.Has(target.Level()) {
		return nil
	}
	hint := ""
	if p.Has(policy.Tenant) {
		hint = "; write a tenant as " + tenantScheme + "TENANT"
	} else if p.Has(policy.Cluster) && !p.Has(policy.Namespace) {
		hint = "; write the cluster as " + clusterTarget
	}
	return fmt.Errorf("%s is not a policy of a %v; its levels are: %s%s", p.Name, target.Level(), levelsOf(p), hint)
}

func isPolicy(name string) error {
	if _, err := policy.Named(name); err != nil {
		return fmt.Errorf("%w; `varve policy set --help` lists them", err)
	}
	return nil
}

type policySetting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	Level string `json:"level"`
}

func (a admin) policies(target policy.Target) (settings []policySetting, err error) {
	err = a.get(policiesPath(target), &settings)
	return settings, err
}

func newPolicyList() *cobra.Command {
	return adminCommand(&cobra.Command{
		Use:     "list TARGET",
		Short:   "Show every policy that applies, and where its value comes from",
		Long:    "Show every policy that applies, and where its value comes from.\n\n" + targetHelp,
		Example: "  varve policy list public/default\n  varve policy list orders\n  varve policy list tenant://acme\n  varve policy list cluster://",
		Args:    takes(parsedBy(parseTarget)),
	}, func(server admin, args []string) (answer, error) {
		target, _ := parseTarget(args[0]) // It was checked.
		settings, err := server.policies(target)
		if err != nil {
			return answer{}, err
		}
		return answer{align(describePolicies(settings)), orNothing(settings)}, nil
	})
}

// describePolicies separates columns by tabs.
func describePolicies(settings []policySetting) string {
	var text strings.Builder
	text.WriteString("POLICY\tVALUE\tFROM\n")
	for _, s := range settings {
		from := printable(s.Level)
		if p, err := policy.Named(s.Name); err == nil && p.Inert != "" {
			from += ", with no effect"
		}
		fmt.Fprintf(&text, "%s\t%s\t%s\n", printable(s.Name), printable(s.Value), from)
	}
	return text.String()
}

func newPolicySet() *cobra.Command {
	var table strings.Builder
	for _, p := range policy.Table {
		help := p.Help
		if p.Inert != "" {
			help = "stored, with no effect: " + p.Inert
		}
		fmt.Fprintf(&table, "  %s\n      %s\n      value: %s\n      levels: %s\n", p.Name, help, p.Syntax, levelsOf(p))
	}
	return destructiveCommand(&cobra.Command{
		Use:     "set TARGET POLICY VALUE",
		Short:   "Set a policy",
		Long:    "Set a policy.\n\n" + targetHelp + "\n\nPolicies:\n" + table.String(),
		Example: "  varve policy set public/default retention 7d,10GiB --dry-run\n  varve policy set orders dedup on\n  varve policy set tenant://acme tenant-storage 100GiB",
		Args: cobra.MatchAll(takes(parsedBy(parseTarget), isPolicy, func(string) error { return nil }), atItsLevel, func(_ *cobra.Command, args []string) error {
			p, _ := policy.Named(args[1]) // It was checked.
			return parsedBy(p.Check)(args[2])
		}),
	}, func(server admin, args []string) (answer, error) {
		return server.foreseePolicy(args[0], args[1], args[2])
	}, func(server admin, args []string) (answer, error) {
		return server.changePolicy(http.MethodPut, args[0], args[1], args[2])
	})
}

func newPolicyUnset() *cobra.Command {
	return destructiveCommand(&cobra.Command{
		Use:     "unset TARGET POLICY",
		Short:   "Remove a policy, so that the next level's applies",
		Long:    "Remove a policy, so that the next level's applies.\n\n" + targetHelp,
		Example: "  varve policy unset orders retention --dry-run",
		Args:    cobra.MatchAll(takes(parsedBy(parseTarget), isPolicy), atItsLevel),
	}, func(server admin, args []string) (answer, error) {
		return server.foreseePolicy(args[0], args[1], "")
	}, func(server admin, args []string) (answer, error) {
		return server.changePolicy(http.MethodDelete, args[0], args[1], "")
	})
}

func describeTarget(target policy.Target) string {
	if target.Level() == policy.Tenant {
		return "tenant " + target.String()
	}
	return printable(target.String())
}

// policy has no name if none applies.
func (a admin) policy(target policy.Target, name string) (policySetting, error) {
	settings, err := a.policies(target)
	if at := slices.IndexFunc(settings, func(s policySetting) bool { return s.Name == name }); at >= 0 {
		return settings[at], err
	}
	return policySetting{}, err
}

// foreseePolicy takes checked arguments, and no value for a removal.
func (a admin) foreseePolicy(targetText, name, value string) (answer, error) {
	target, _ := parseTarget(targetText)
	p, _ := policy.Named(name)
	now, err := a.policy(target, name)
	if err != nil {
		return answer{}, err
	}
	doing := fmt.Sprintf("removing %s from %s", name, describeTarget(target))
	if value != "" {
		doing = fmt.Sprintf("setting %s of %s to %s", name, describeTarget(target), printable(value))
	}
	if now.Name != "" {
		doing += fmt.Sprintf("; it is now %s, from the %s", printable(now.Value), printable(now.Level))
	}
	if p.Destroys() {
		effect, err := a.preview(target, preview.Change{Kind: preview.Policy, Policy: name, Value: value})
		return forecastOf(doing, effect), err
	}
	return forecast(doing, "Deletes nothing: this policy never does."), nil
}

// changePolicy takes checked arguments, and says what applies afterwards.
func (a admin) changePolicy(method, targetText, name, value string) (answer, error) {
	target, _ := parseTarget(targetText)
	if err := a.call(method, policiesPath(target)+"/"+name, value, nil); err != nil {
		return answer{}, err
	}
	now, err := a.policy(target, name)
	if err != nil {
		return answer{}, err
	} else if now.Name == "" {
		return said("%s has no %s.", describeTarget(target), name), nil
	}
	done := said("%s has %s %s, from the %s.", describeTarget(target), name, printable(now.Value), printable(now.Level)).with("value", now.Value).with("level", now.Level)
	if p, _ := policy.Named(name); p.Inert != "" {
		done = done.and(said("It is stored, and has no effect: %s.", p.Inert))
	}
	return done, nil
}
