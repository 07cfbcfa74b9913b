package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/cli/terminal"
)

const outputFlag = "output"

// answer is what a command has to say: text for people, and data for -o json.
type answer struct {
	text string
	data any
}

// fields is data to which the command's arguments are added.
type fields map[string]any

// said is a line, which JSON has as its message.
func said(format string, args ...any) answer {
	line := fmt.Sprintf(format, args...)
	return answer{line + "\n", fields{"message": line}}
}

// with adds to an answer that is made of fields.
func (a answer) with(name string, value any) answer {
	if known, ok := a.data.(fields); ok {
		known[name] = value
	}
	return a
}

// and joins the answers of two steps. Either may be empty.
func (a answer) and(next answer) answer {
	first, _ := a.data.(fields)
	second, _ := next.data.(fields)
	if first == nil || second == nil {
		if a.data != nil {
			return a.followedBy(next.text)
		}
		return answer{a.text + next.text, next.data}
	}
	earlier, _ := first["message"].(string)
	later, _ := second["message"].(string)
	maps.Copy(first, second)
	return answer{a.text + next.text, first}.with("message", strings.TrimSpace(earlier+" "+later))
}

// followedBy adds text that the data has in another form.
func (a answer) followedBy(text string) answer { return answer{a.text + text, a.data} }

// orNothing is for a list, which JSON should never have as null.
func orNothing[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

func addOutputFlag(command *cobra.Command, usage string) {
	command.Flags().VarP(flagvalue.Word(new("text"), "format", "text", "json"), outputFlag, "o", usage)
}

func wantsJSON(command *cobra.Command) bool { return flagText(command, outputFlag) == "json" }

// answering gives a command -o, and prints what run returns, even if it then failed.
func answering(command *cobra.Command, run func(command *cobra.Command, args []string) (answer, error)) *cobra.Command {
	addOutputFlag(command, "text, or json for scripts")
	command.RunE = running(func(command *cobra.Command, args []string) error {
		result, err := run(command, args)
		if known, ok := result.data.(fields); ok {
			for name, value := range namedArguments(command, args) {
				if _, taken := known[name]; !taken {
					known[name] = value
				}
			}
		}
		return cmp.Or(err, result.print(command.OutOrStdout(), wantsJSON(command)))
	})
	return command
}

func (a answer) print(out io.Writer, asJSON bool) (err error) {
	switch {
	case asJSON && a.data != nil:
		err = writeJSON(out, a.data, "  ")
	case !asJSON && a.text != "":
		_, err = io.WriteString(out, terminal.Text(a.text))
	}
	if err != nil {
		return fmt.Errorf("cannot write the output: %w", err)
	}
	return nil
}

// writeJSON writes one line if there is no indent.
func writeJSON(out io.Writer, data any, indent string) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(data); err != nil {
		return err
	}
	_, err := out.Write(terminal.AppendJSON(nil, encoded.Bytes()))
	return err
}

// nameList has a name on each line.
func nameList(all []string, ifEmpty string) answer {
	var text strings.Builder
	for _, name := range all {
		text.WriteString(printable(name) + "\n")
	}
	return answer{cmp.Or(text.String(), ifEmpty+"\n"), orNothing(all)}
}
