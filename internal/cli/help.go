package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// connectionMark is on the flags that say which server a command goes to, and as whom.
const connectionMark = "varve-connection"

func mark(command *cobra.Command, annotation string, flags ...string) {
	for _, name := range flags {
		_ = command.Flags().SetAnnotation(name, annotation, []string{"true"}) // It fails only for a flag that is not there.
	}
}

func isMarked(flag *pflag.Flag, annotation string) bool { return flag.Annotations[annotation] != nil }

func addSection(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, command := range commands {
		command.GroupID = title
	}
	root.AddCommand(commands...)
}

// printUsage keeps a command's own flags apart from those that every client has.
func printUsage(command *cobra.Command) error {
	var sections []string
	section := func(title, body string) {
		if body = strings.TrimRight(body, "\n"); body != "" {
			sections = append(sections, title+":\n"+body+"\n")
		}
	}
	usage := ""
	if command.Runnable() && (!command.HasSubCommands() || command.Example != "") {
		usage = "  " + command.UseLine() + "\n"
	}
	if command.HasAvailableSubCommands() {
		usage += "  " + command.CommandPath() + " COMMAND\n"
	}
	section("Usage", usage)
	if len(command.Aliases) > 0 {
		section("Aliases", "  "+command.NameAndAliases())
	}
	section("Examples", command.Example)
	for _, group := range append(slices.Clip(command.Groups()), &cobra.Group{}) {
		var rows strings.Builder
		for _, child := range command.Commands() {
			if child.GroupID == group.ID && child.IsAvailableCommand() {
				fmt.Fprintf(&rows, "  %-*s  %s\n", child.NamePadding(), child.Name(), child.Short)
			}
		}
		section(cmp.Or(group.Title, "Commands"), rows.String())
	}
	own, connection := &pflag.FlagSet{SortFlags: command.Flags().SortFlags}, &pflag.FlagSet{}
	command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if isMarked(flag, connectionMark) {
			connection.AddFlag(flag)
		} else {
			own.AddFlag(flag)
		}
	})
	own.AddFlagSet(command.InheritedFlags())
	section("Flags", own.FlagUsages())
	section("Connection", connection.FlagUsages())
	_, err := io.WriteString(command.OutOrStderr(), strings.Join(sections, "\n"))
	return err
}
