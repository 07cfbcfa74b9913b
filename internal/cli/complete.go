package cli

import (
	"context"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/varve-io/varve/internal/cli/contexts"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
)

const (
	// completeWithin bounds how long Tab waits for a server.
	completeWithin = 2 * time.Second
	maxCompletions = 500
)

// completion is one press of Tab. A server that fails gives no candidates, and no error.
type completion struct {
	command *cobra.Command
	args    []string
	word    string
	// server is the one that the command would use, if that is known.
	server func() (admin, bool)
}

// completers are keyed by the word for an argument in a command's Use.
var completers = map[string]func(completion) []string{
	"TOPIC":            completion.topics,
	"SUBSCRIPTION":     completion.subscriptions,
	"TENANT":           func(c completion) []string { return c.list(tenantsPath) },
	"TENANT/NAMESPACE": completion.namespaces,
	"TARGET":           completion.targets,
	"POLICY":           completion.policies,
	"CLUSTER":          func(c completion) []string { return c.list("/admin/v2/clusters") },
	"BOOKIE":           completion.bookies,
	"CONTEXT":          completion.contexts,
}

// flagCompleters are keyed by a flag's name, or else its type.
var flagCompleters = map[string]func(completion) []string{
	"topic": completion.topics, "subscription": completion.subscriptions, contextFlag: completion.contexts, otherSide + contextFlag: completion.contexts,
	"position": func(completion) []string { return []string{"earliest", "latest"} },
}

func addCompletion(command *cobra.Command) {
	wanted := argumentNames(command)
	command.ValidArgsFunction = func(command *cobra.Command, args []string, word string) ([]string, cobra.ShellCompDirective) {
		switch {
		case len(args) >= len(wanted):
		case slices.Contains([]string{"FILE", "BACKUP", "DIR"}, wanted[len(args)]):
			return nil, cobra.ShellCompDirectiveDefault
		case completers[wanted[len(args)]] != nil:
			return completing(completers[wanted[len(args)]])(command, args, word)
		}
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		complete := flagCompleters[flag.Name]
		if choices, ok := flag.Value.(interface{ Choices() []string }); ok {
			complete = func(completion) []string { return choices.Choices() }
		} else if complete == nil {
			complete = flagCompleters[flag.Value.Type()]
		}
		if complete != nil {
			_ = command.RegisterFlagCompletionFunc(flag.Name, completing(complete)) // It fails only for a second one.
		}
	})
}

func completing(find func(completion) []string) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, word string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(command.Context(), completeWithin)
		defer cancel()
		c := completion{command, args, word, sync.OnceValues(func() (admin, bool) { return serverFor(ctx, command) })}
		// Bash puts what several have in common on the line unquoted, and the next Tab evaluates that.
		found := slices.DeleteFunc(find(c), func(name string) bool {
			return !strings.HasPrefix(name, word) || !plainWord.MatchString(name) || strings.HasPrefix(name, "-")
		})
		slices.Sort(found)
		if found = slices.Compact(found); len(found) == 1 && strings.HasSuffix(found[0], "/") {
			return found, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
		}
		return found, cobra.ShellCompDirectiveNoFileComp
	}
}

// serverFor does what would come before the command ran. Cobra has only read its flags.
func serverFor(ctx context.Context, command *cobra.Command) (server admin, known bool) {
	if command.Flag(contextFlag) == nil {
		return server, false
	} else if command.Flag(adminURLFlag) == nil {
		addAdminURLFlag(command, &endpoint{})
	}
	if applySettings(command, os.Environ()) != nil {
		return server, false
	}
	flags, text := command.Flags(), func(name string) string { return flagText(command, name) }
	credentials := &access{givenToken: text("token"), tokenFile: text("token-file"), ca: text("tls-ca"), cert: text("tls-cert"), key: text("tls-key")}
	adminURL, err := adminProtocol.parse(text(adminURLFlag))
	// The default address says nothing of another cluster, and must not get its token.
	if err != nil || flags.Changed(urlFlag) && !flags.Changed(adminURLFlag) || credentials.load() != nil {
		return server, false
	}
	server = credentials.admin(ctx, adminURL)
	server.readOnly = true
	return server, true
}

func (c completion) list(path string) (all []string) {
	if server, known := c.server(); known {
		_ = server.get(path, &all)
	}
	return all
}

// within gives the tenants or the namespaces that a word may go on to, each with the slash that follows it.
func (c completion) within(prefix, path string) (found []string) {
	list := tenantsPath
	if tenant, _, named := strings.Cut(path, "/"); named {
		list = namespacePath(url.PathEscape(tenant))
	}
	for _, name := range c.list(list) {
		found = append(found, prefix+name+"/")
	}
	return found
}

func (c completion) namespaces() []string {
	found := c.within("", c.word)
	if strings.Contains(c.word, "/") {
		for i := range found {
			found[i] = strings.TrimSuffix(found[i], "/")
		}
	}
	return found
}

// topics keeps to the form in which the word is being written.
func (c completion) topics() (found []string) {
	domain, path := "", c.word
	if at := strings.Index(path, "://"); at >= 0 {
		domain, path = path[:at+len("://")], path[at+len("://"):]
	}
	parts := strings.SplitN(path, "/", 3)
	namespace, prefix := defaultNamespace, ""
	if len(parts) == 3 {
		namespace, prefix = parts[0]+"/"+parts[1], domain+parts[0]+"/"+parts[1]+"/"
	} else if found = c.within(domain, path); len(parts) == 2 || domain != "" {
		return found
	}
	server, known := c.server()
	if !known || isNamespace(namespace) != nil {
		return found
	}
	topics, _ := server.searchTopics(namespace, parts[len(parts)-1], maxCompletions)
	for _, listed := range topics {
		if topic, err := names.ParseTopic(listed.Topic); err == nil && topic.Volatile == strings.HasPrefix(domain, "non-") {
			found = append(found, prefix+topic.Local)
		}
	}
	return found
}

func (c completion) subscriptions() []string {
	if len(c.args) == 0 || argumentNames(c.command)[0] != "TOPIC" || isTopic(c.args[0]) != nil {
		return nil
	}
	return c.list(topicPath(checkedTopic(c.args[0])) + "/subscriptions")
}

func (c completion) targets() (found []string) {
	if strings.HasPrefix(c.word, tenantScheme) {
		for _, tenant := range c.list(tenantsPath) {
			found = append(found, tenantScheme+tenant)
		}
		return found
	} else if strings.Count(c.word, "/") == 1 {
		return c.namespaces()
	}
	return append(c.topics(), tenantScheme, clusterTarget)
}

func (c completion) policies() (found []string) {
	target, err := parseTarget(c.args[0])
	for _, p := range policy.Table {
		if err == nil && p.Has(target.Level()) {
			found = append(found, p.Name)
		}
	}
	return found
}

func (c completion) bookies() (found []string) {
	var status clusterStatus
	if server, known := c.server(); known {
		_ = server.get(clusterStatusPath, &status)
	}
	for _, b := range status.Bookies {
		found = append(found, b.Address)
	}
	return found
}

func (completion) contexts() (found []string) {
	if file, err := contexts.Load(contextsPath()); err == nil {
		for _, c := range file.Contexts {
			found = append(found, c.Name)
		}
	}
	return found
}
