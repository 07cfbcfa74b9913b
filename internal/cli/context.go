package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/cli/contexts"
	"github.com/varve-io/varve/internal/cli/flagvalue"
)

func newContext() *cobra.Command {
	group := newGroup("context", "Save the addresses and credentials of clusters under names",
		newContextList(), newContextShow(), newContextCreate(), newContextSet(), newContextUse(), newContextDelete())
	group.Long = `Save the addresses and credentials of clusters under names. A command uses the one that
--context names; or else the current one, unless it is given an address in some other way.

They are kept in ~/.config/varve/contexts.yaml, or the file that ` + contexts.PathVariable + ` names.`
	return group
}

func contextsPath() string { return contexts.Path(os.Getenv) }

// shownContext never has the token.
func shownContext(file *contexts.File, c contexts.Context) map[string]any {
	shown := map[string]any{"name": c.Name, "current": c.Name == file.Current, "hasToken": c.Settings["token"] != ""}
	for key, name := range map[string]string{
		urlFlag: "url", adminURLFlag: "adminUrl", "token-file": "tokenFile", "tls-ca": "tlsCa", "tls-cert": "tlsCert", "tls-key": "tlsKey",
	} {
		shown[name] = c.Settings[key]
	}
	return shown
}

func describeContext(file *contexts.File, c contexts.Context) answer {
	text := "context\t" + c.Name
	if c.Name == file.Current {
		text += ", the current one"
	}
	for _, key := range contexts.Keys {
		if value := c.Settings[key]; value != "" && key == "token" {
			text += "\ntoken\tsaved, and not shown"
		} else if value != "" {
			text += "\n" + key + "\t" + printable(value)
		}
	}
	return answer{align(text + "\n"), shownContext(file, c)}
}

func newContextList() *cobra.Command {
	return answering(&cobra.Command{
		Use: "list", Short: "List the contexts, and mark the current one", Example: "  varve context list", Args: cobra.NoArgs,
	}, func(*cobra.Command, []string) (answer, error) {
		file, err := contexts.Load(contextsPath())
		if err != nil {
			return answer{}, err
		}
		table, all := "CONTEXT\tCURRENT\tURL\tADMIN URL\n", []any{}
		for _, c := range file.Contexts {
			current := map[bool]string{true: "*"}[c.Name == file.Current]
			table += fmt.Sprintf("%s\t%s\t%s\t%s\n", c.Name, current, printable(cmp.Or(c.Settings[urlFlag], "-")), printable(cmp.Or(c.Settings[adminURLFlag], "-")))
			all = append(all, shownContext(file, c))
		}
		if len(all) == 0 {
			table = "There are no contexts; `varve context create` saves one.\n"
		}
		if file.Current != "" && file.Find(file.Current) == nil {
			err = fmt.Errorf("the current context is missing: %w", errNoContext(file, file.Current))
		}
		return answer{align(table), all}, err
	})
}

func newContextShow() *cobra.Command {
	return answering(&cobra.Command{
		Use: "show [CONTEXT]", Short: "Show a context, or the current one", Example: "  varve context show prod", Args: mayTake(contexts.CheckName),
	}, func(_ *cobra.Command, args []string) (answer, error) { return showContext(cmp.Or(args...)) })
}

func showContext(name string) (answer, error) {
	file, err := contexts.Load(contextsPath())
	if err != nil {
		return answer{}, err
	} else if name = cmp.Or(name, file.Current); name == "" {
		return answer{}, coded(exitNotFound, errors.New("no context is current; name one, or choose one with `varve context use`"))
	} else if file.Find(name) == nil {
		return answer{}, errNoContext(file, name)
	}
	return describeContext(file, *file.Find(name)), nil
}

func addContextFlags(command *cobra.Command) (given map[string]string) {
	given = map[string]string{}
	add := func(key, typeName, usage string, tidy func(string) (string, error)) {
		command.Flags().Var(flagvalue.Func(typeName, func(text string) (err error) {
			given[key], err = orNone(tidy)(text)
			return err
		}), key, usage)
	}
	address := func(p protocol) func(string) (string, error) {
		return func(text string) (string, error) {
			parsed, err := p.parse(text)
			return parsed.String(), err
		}
	}
	add(urlFlag, "urls", "the Pulsar addresses, for produce, consume and perf", address(pulsarProtocol))
	add(adminURLFlag, "urls", "the HTTP addresses, for the other commands", address(adminProtocol))
	add("token", "token", "a token, which is then kept in the file", func(text string) (string, error) { return strings.TrimSpace(text), nil })
	add("token-file", "file", "holds the token", filepath.Abs)
	add("tls-ca", "file", "the authority of the servers' certificates", filepath.Abs)
	add("tls-cert", "file", "a client certificate to authenticate with", filepath.Abs)
	add("tls-key", "file", "the private key of --tls-cert", filepath.Abs)
	markAlternatives(command, "token", "token-file")
	command.MarkFlagsMutuallyExclusive("token", "token-file")
	return given
}

// changeContext refuses what no command could use.
func changeContext(file *contexts.File, name string, given map[string]string) error {
	for key, other := range alternatives {
		if given[key] != "" {
			given[other] = ""
		}
	}
	after := map[string]string{}
	if c := file.Find(name); c != nil {
		maps.Copy(after, c.Settings)
	}
	maps.Copy(after, given)
	if after[urlFlag]+after[adminURLFlag] == "" {
		return coded(exitUsage, errors.New("a context needs an address; give --url, --admin-url or both"))
	}
	credentials := access{givenToken: after["token"], tokenFile: after["token-file"], ca: after["tls-ca"], cert: after["tls-cert"], key: after["tls-key"]}
	if err := credentials.load(); err != nil {
		return coded(exitUsage, err)
	}
	file.Set(name, given)
	return nil
}

func newContextCreate() *cobra.Command {
	var use bool
	command := &cobra.Command{
		Use: "create NAME", Short: "Save a cluster's addresses and credentials", Args: takes(contexts.CheckName),
		Long: `Save a cluster's addresses and credentials. Like any flag, these may come from variables or
the config file, unless those name another cluster than the command line does.`,
		Example: `  varve context create local --url localhost:6650 --admin-url localhost:8080 --use
  varve context create prod --url a:6650,b:6650 --admin-url a:8080,b:8080 --tls-ca ca.crt --token-file me.token`,
	}
	given := addContextFlags(command)
	mark(command, newContextMark, urlFlag, adminURLFlag)
	command.Flags().BoolVar(&use, "use", false, "make it the current context")
	return answering(command, func(_ *cobra.Command, args []string) (answer, error) {
		name, path := args[0], contextsPath()
		if err := contexts.Edit(path, func(file *contexts.File) error {
			if file.Find(name) != nil {
				return coded(exitConflict, fmt.Errorf("context %s already exists; `varve context set %[1]s` changes it", name))
			} else if use {
				file.Use(name)
			}
			return changeContext(file, name, given)
		}); err != nil {
			return answer{}, err
		}
		next := fmt.Sprintf("Give --context %s, or make it current with `varve context use %[1]s`.", name)
		if use {
			next = "It is the current one."
		}
		// Some of it may have come from variables.
		shown, err := showContext(name)
		return said("Saved context %s in %s. %s", name, path, next).followedBy("\n"+shown.text).with("settings", shown.data), err
	})
}

func editContext(name string, change func(*contexts.File) error) error {
	return contexts.Edit(contextsPath(), func(file *contexts.File) error {
		if name != "" && file.Find(name) == nil {
			return errNoContext(file, name)
		}
		return change(file)
	})
}

func newContextSet() *cobra.Command {
	command := &cobra.Command{
		Use: "set CONTEXT", Short: "Change some of a context's settings", Args: takes(contexts.CheckName),
		Long:    "Change some of a context's settings, and leave the others. Give '' to remove one.",
		Example: "  varve context set prod --admin-url a:8080,b:8080,c:8080\n  varve context set prod --token-file ''",
	}
	given := addContextFlags(command)
	// It changes only what it is told to, and not whatever the variables say of the cluster in use.
	mark(command, ownKeyMark, contexts.Keys...)
	command.MarkFlagsOneRequired(contexts.Keys...)
	return answering(command, func(_ *cobra.Command, args []string) (answer, error) {
		if err := editContext(args[0], func(file *contexts.File) error { return changeContext(file, args[0], given) }); err != nil {
			return answer{}, err
		}
		return showContext(args[0])
	})
}

func newContextUse() *cobra.Command {
	var none bool
	command := &cobra.Command{
		Use: "use CONTEXT | --none", Short: "Make a context the current one", Example: "  varve context use prod",
		Args: mayTake(contexts.CheckName), PreRunE: argumentOr(&none, "name a context, or give --none"),
	}
	command.Flags().BoolVar(&none, "none", false, "have no current context, so that commands go to this machine's server")
	return answering(command, func(_ *cobra.Command, args []string) (answer, error) {
		name := cmp.Or(args...)
		if err := editContext(name, func(file *contexts.File) error {
			file.Use(name)
			return nil
		}); err != nil {
			return answer{}, err
		} else if none {
			return said("No context is current."), nil
		}
		done := said("The current context is %s.", name)
		for _, variable := range []string{"VARVE_CONTEXT", "VARVE_URL", "VARVE_ADMIN_URL"} {
			if os.Getenv(variable) != "" {
				return done.and(said("It is not used while %s is set.", variable)), nil
			}
		}
		return done, nil
	})
}

func newContextDelete() *cobra.Command {
	command := &cobra.Command{Use: "delete CONTEXT", Short: "Forget a context", Example: "  varve context delete staging", Args: takes(contexts.CheckName)}
	addDryRunFlag(command)
	return answering(command, func(command *cobra.Command, args []string) (answer, error) {
		if isDryRun(command) {
			shown, err := showContext(args[0])
			if err != nil {
				return answer{}, err
			}
			return forecast("deleting context "+args[0], "Forgets these settings. The cluster, and the files that they name, stay.").
				followedBy("\n"+shown.text).with("settings", shown.data), nil
		}
		if err := editContext(args[0], func(file *contexts.File) error {
			file.Delete(args[0])
			return nil
		}); err != nil {
			return answer{}, err
		}
		return said("Deleted context %s.", args[0]), nil
	})
}
