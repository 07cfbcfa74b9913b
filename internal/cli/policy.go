package cli

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
)

const targetHelp = `A TARGET is a namespace, written TENANT/NAMESPACE, or a topic. A topic's own value
beats its namespace's, which beats the broker's flag of the same name.`

func newPolicy() *cobra.Command {
	return newGroup("policy", "Manage the policies of namespaces and topics", newPolicyList(), newPolicySet(), newPolicyUnset())
}

func parseTarget(text string) (policy.Target, error) {
	if tenant, namespace, _ := strings.Cut(text, "/"); strings.Count(text, "/") == 1 {
		return policy.Target{Tenant: tenant, Namespace: namespace}, isNamespace(text)
	}
	topic, err := names.ParseTopic(text)
	return policy.Target(topic), err
}

func isPolicy(name string) error {
	if _, err := policy.Named(name); err != nil {
		return fmt.Errorf("%w; `varve policy set --help` lists them", err)
	}
	return nil
}

func policiesPath(target policy.Target) string {
	if target.Level() == policy.Namespace {
		return "/varve/policies/namespaces/" + target.String()
	}
	return "/varve/policies/" + escapedTopic(names.Topic(target))
}

type policySetting struct{ Name, Value, Level string }

func (a admin) policies(target policy.Target) (settings []policySetting, err error) {
	err = a.get(policiesPath(target), &settings)
	return settings, err
}

func newPolicyList() *cobra.Command {
	return adminCommand(&cobra.Command{
		Use:     "list TARGET",
		Short:   "Show every policy that applies, and where its value comes from",
		Long:    "Show every policy that applies, and where its value comes from.\n\n" + targetHelp,
		Example: "  varve policy list public/default\n  varve policy list orders",
		Args:    takes(parsedBy(parseTarget)),
	}, func(server admin, args []string) (string, error) {
		target, _ := parseTarget(args[0]) // It was checked.
		settings, err := server.policies(target)
		if err != nil {
			return "", err
		}
		var text strings.Builder
		text.WriteString("POLICY\tVALUE\tFROM\n")
		for _, s := range settings {
			fmt.Fprintf(&text, "%s\t%s\t%s\n", s.Name, s.Value, s.Level)
		}
		return align(text.String()), nil
	})
}

func newPolicySet() *cobra.Command {
	var table strings.Builder
	for _, p := range policy.Table {
		fmt.Fprintf(&table, "  %s\n      %s\n      value: %s\n", p.Name, p.Help, p.Syntax)
	}
	return adminCommand(&cobra.Command{
		Use:     "set TARGET POLICY VALUE",
		Short:   "Set a policy of a namespace or a topic",
		Long:    "Set a policy of a namespace or a topic.\n\n" + targetHelp + "\n\nPolicies:\n" + table.String(),
		Example: "  varve policy set public/default retention 7d,10GiB\n  varve policy set orders dedup on",
		Args: cobra.MatchAll(takes(parsedBy(parseTarget), isPolicy, func(string) error { return nil }), func(_ *cobra.Command, args []string) error {
			p, _ := policy.Named(args[1]) // It was checked.
			return parsedBy(p.Check)(args[2])
		}),
	}, func(server admin, args []string) (string, error) {
		return server.changePolicy(http.MethodPut, args[0], args[1], args[2])
	})
}

func newPolicyUnset() *cobra.Command {
	return adminCommand(&cobra.Command{
		Use:   "unset TARGET POLICY",
		Short: "Remove a policy, so that the next level's applies",
		Long:  "Remove a policy, so that the next level's applies.\n\n" + targetHelp,
		Args:  takes(parsedBy(parseTarget), isPolicy),
	}, func(server admin, args []string) (string, error) {
		return server.changePolicy(http.MethodDelete, args[0], args[1], "")
	})
}

// changePolicy takes checked arguments, and says what applies afterwards.
func (a admin) changePolicy(method, targetText, name, value string) (string, error) {
	target, _ := parseTarget(targetText)
	if err := a.call(method, policiesPath(target)+"/"+name, value, nil); err != nil {
		return "", err
	}
	settings, err := a.policies(target)
	at := slices.IndexFunc(settings, func(s policySetting) bool { return s.Name == name })
	if at < 0 {
		return "", err
	}
	return fmt.Sprintf("%v has %s %s, from the %s.\n", target, name, settings[at].Value, settings[at].Level), nil
}
