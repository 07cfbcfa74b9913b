package cli

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/test/manual"
)

var update = flag.Bool("update", false, "write the generated docs again, and add to the frozen names")

const regenerate = "go test ./internal/cli -update"

// wholeRoot has the commands that cobra adds.
func wholeRoot() *cobra.Command {
	root := newRoot()
	root.InitDefaultCompletionCmd()
	return root
}

func code(text string) string {
	if text == "" {
		return ""
	}
	return "`" + text + "`"
}

func policyTables() string {
	var meanings, stored, routes strings.Builder
	meanings.WriteString("### In force\n\n| policy | default | levels | meaning | value |\n|---|---|---|---|---|\n")
	stored.WriteString("### Only stored\n\nThese are checked, kept and read back, since tools such as Terraform write them. They have no effect.\n\n" +
		"| policy | default | levels | why it has no effect | value |\n|---|---|---|---|---|\n")
	routes.WriteString("### Pulsar's names\n\n" +
		"| policy | route under a namespace | under a topic | field of a namespace's policies | in dynamic configuration |\n|---|---|---|---|---|\n")
	for _, p := range policy.Table {
		table, levels, at := &meanings, levelsOf(p), p.Pulsar
		if p.Inert != "" {
			table = &stored
		}
		if p.Reserved {
			levels += ", by a superuser"
		}
		fmt.Fprintf(table, "| `%s` | `%s` | %s | %s | %s |\n", p.Name, p.Default, levels, cmp.Or(p.Inert, p.Help), p.Syntax)
		if at.TopicParameter != "" {
			at.Topic += "?" + at.TopicParameter + "="
		}
		if at.QuotaType != "" {
			at.Namespace, at.Topic = at.Namespace+"?backlogQuotaType="+at.QuotaType, at.Topic+"?backlogQuotaType="+at.QuotaType
		}
		if at.Namespace+at.Topic+at.Setting != "" {
			fmt.Fprintf(&routes, "| `%s` | %s | %s | %s | %s |\n", p.Name, code(at.Namespace), code(at.Topic), code(at.Field), code(at.Setting))
		}
	}
	return meanings.String() + "\n" + stored.String() + "\n" + routes.String()
}

// typeOf is the word that help shows, which for a plain string is in its usage.
func typeOf(flag *pflag.Flag) string {
	if name, _ := pflag.UnquoteUsage(flag); flag.Value.Type() == "string" {
		return name
	}
	return flag.Value.Type()
}

func flagRow(flag *pflag.Flag) string {
	name := code("--" + flag.Name)
	if flag.Shorthand != "" {
		name += ", " + code("-"+flag.Shorthand)
	}
	_, usage := pflag.UnquoteUsage(flag)
	byDefault := flag.DefValue
	if slices.Contains([]string{"false", "0", "0B"}, byDefault) {
		byDefault = "" // Where it is a value, the flag's meaning says so.
	} else if !strings.Contains(byDefault, " ") {
		byDefault = code(byDefault)
	}
	return fmt.Sprintf("| %s | %s | %s | %s |", name, typeOf(flag), byDefault, inMarkdown.Replace(usage))
}

var inMarkdown = strings.NewReplacer("|", `\|`, "*", `\*`)

// flagUse is a row, and the commands that have that very flag.
type flagUse struct {
	row      string
	commands []string
}

func flagUses(commands []*cobra.Command, wanted func(*pflag.Flag) bool) (uses []flagUse) {
	by := map[string][]string{}
	for _, command := range commands {
		command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			if row := flagRow(flag); wanted(flag) {
				by[row] = append(by[row], nameOf(command))
			}
		})
	}
	for _, row := range slices.Sorted(maps.Keys(by)) {
		uses = append(uses, flagUse{row, by[row]})
	}
	return uses
}

// serverTable only names the policies, which have a page of their own.
func serverTable(servers []*cobra.Command) string {
	text := "\n| flag | type | default | meaning | of |\n|---|---|---|---|---|\n"
	for _, use := range flagUses(servers, func(flag *pflag.Flag) bool { return flag.Value.Type() != "policy" }) {
		if len(use.commands) == len(servers) {
			use.commands = []string{"all"}
		}
		text += use.row + " " + strings.Join(use.commands, ", ") + " |\n"
	}
	var policies []string
	for _, p := range policy.Table {
		if p.Has(policy.Broker) {
			policies = append(policies, code("--"+p.Name))
		}
	}
	return text + "\n`broker` and `standalone` also take these [policies](policies.md#all-policies), which apply where no other level has a value:\n" + strings.Join(policies, ", ") + ".\n"
}

// describeTool gives only the names of the flags that are among the common rows.
func describeTool(command *cobra.Command, common map[string]bool) string {
	text := fmt.Sprintf("\n### %s\n\n`varve %s %s`\n\n%s.\n", nameOf(command), nameOf(command), strings.TrimPrefix(command.Use, command.Name()), command.Short)
	text = strings.NewReplacer("  ", " ", " `\n", "`\n").Replace(text)
	var rows, others []string
	command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if row := flagRow(flag); common[row] {
			others = append(others, code("--"+flag.Name))
		} else {
			rows = append(rows, row+" "+code(keyOf(command, flag))+" |\n")
		}
	})
	if len(rows) > 0 {
		text += "\n| flag | type | default | meaning | key |\n|---|---|---|---|---|\n" + strings.Join(rows, "")
	}
	if len(others) > 0 {
		text += "\n[Common flags](#common-flags): " + strings.Join(others, ", ") + ".\n"
	}
	return text
}

func commandTables() string {
	var servers, tools []*cobra.Command
	index := "| command | what it does | its commands |\n|---|---|---|\n"
	for _, top := range newRoot().Commands() {
		var verbs []string
		name := code(top.Name())
		eachCommand(top, func(command *cobra.Command) {
			anchor := "](#" + strings.ReplaceAll(nameOf(command), " ", "-") + ")"
			switch {
			case command.DisableFlagParsing:
			case isServer(command):
				servers, name = append(servers, command), "["+name+"](#servers)"
			case command == top:
				tools, name = append(tools, command), "["+name+anchor
			default:
				tools, verbs = append(tools, command), append(verbs, "["+strings.TrimPrefix(nameOf(command), top.Name()+" ")+anchor)
			}
		})
		index += fmt.Sprintf("| %s | %s | %s |\n", name, top.Short, strings.Join(verbs, ", "))
	}
	text := index + "\n## Servers\n\nEach flag's key is its name.\n" + serverTable(servers) + "\n## Common flags\n\nEach flag's key is its name.\n\n" +
		"| flag | type | default | meaning |\n|---|---|---|---|\n"
	common := map[string]bool{}
	for _, use := range flagUses(tools, func(flag *pflag.Flag) bool { return slices.Contains(sharedFlags, flag.Name) }) {
		if common[use.row] = len(use.commands) >= 10; common[use.row] {
			text += use.row + "\n"
		}
	}
	text += "\n## Each command\n"
	for _, command := range tools {
		text += describeTool(command, common)
	}
	return text
}

func TestGeneratedDocsFollowTheCode(t *testing.T) {
	const begin, end = "<!-- Generated by: " + regenerate + " -->\n\n", "\n<!-- End of what is generated. -->"
	for name, fresh := range map[string]string{"docs/policies.md": policyTables(), "docs/commands.md": commandTables()} {
		path := filepath.Join(manual.Root, name)
		page, err := os.ReadFile(path)
		testkit.Must(t, err)
		before, rest, _ := strings.Cut(string(page), begin)
		committed, after, found := strings.Cut(rest, end)
		switch {
		case !found:
			t.Errorf("%s lacks the comments around its tables", name)
		case *update:
			testkit.Must(t, os.WriteFile(path, []byte(before+begin+fresh+end+after), 0o644))
		case committed != fresh:
			t.Errorf("%s is out of date; run `%s`", name, regenerate)
		}
	}
}
