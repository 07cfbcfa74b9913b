package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/cli/terminal"
	"github.com/varve-io/varve/internal/cli/textfile"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/schema"
	"github.com/varve-io/varve/internal/units"
)

func newSchema() *cobra.Command {
	return newGroup("schema", "Show, add, check and delete the versions of a topic's schema",
		newSchemaList(), newSchemaGet(), newSchemaUpload(), newSchemaCheck(), newSchemaDelete())
}

type storedSchema struct {
	Version    int64             `json:"version"`
	Type       string            `json:"type"`
	Timestamp  int64             `json:"timestamp"`
	Data       string            `json:"data"`
	Properties map[string]string `json:"properties"`
}

// schemaPath ends in a query, which may be added to.
func schemaPath(topic names.Topic, action string) string {
	return "/admin/v2/schemas/" + topic.NamespacePath() + "/" + url.PathEscape(topic.Local) + "/" + action + "?domain=" + topic.Domain()
}

func (a admin) schemas(topic names.Topic) ([]storedSchema, error) {
	var all struct{ GetSchemaResponses []storedSchema }
	err := a.get(schemaPath(topic, "schemas"), &all)
	return orNothing(all.GetSchemaResponses), err
}

func describeSchemas(topic names.Topic, versions []storedSchema) string {
	if len(versions) == 0 {
		return fmt.Sprintf("%v has no schema.\n", topic)
	}
	table := "VERSION\tTYPE\tADDED\tSIZE\n"
	for _, v := range versions {
		table += fmt.Sprintf("%d\t%s\t%s\t%s\n", v.Version, printable(v.Type), time.UnixMilli(v.Timestamp).Format(time.RFC3339), units.Roughly(float64(len(v.Data))))
	}
	return align(table)
}

func newSchemaList() *cobra.Command {
	command := &cobra.Command{Use: "list TOPIC", Short: "List the versions of a topic's schema", Example: "  varve schema list orders", Args: takes(isTopic)}
	return adminCommand(command, func(server admin, args []string) (answer, error) {
		versions, err := server.schemas(checkedTopic(args[0]))
		if err != nil {
			return answer{}, err
		}
		return answer{describeSchemas(checkedTopic(args[0]), versions), versions}, nil
	})
}

func newSchemaGet() *cobra.Command {
	var version int64
	command := &cobra.Command{
		Use: "get TOPIC", Short: "Print a schema's definition, or the type of a primitive one", Args: takes(isTopic),
		Example: "  varve schema get orders\n  varve schema get orders --version 0 -o json",
	}
	command.Flags().Var(flagvalue.Count(&version, 0), "version", "this version, even if it has been deleted, and not the latest")
	return adminCommand(command, func(server admin, args []string) (answer, error) {
		action := "schema"
		if command.Flags().Changed("version") {
			action = fmt.Sprint("schema/", version)
		}
		var v storedSchema
		if err := server.get(schemaPath(checkedTopic(args[0]), action)+"&deleted=true", &v); err != nil {
			return answer{}, err
		}
		var indented bytes.Buffer
		if json.Indent(&indented, []byte(strings.TrimSpace(v.Data)), "", "  ") != nil {
			return answer{printable(v.Type) + "\n", v}, nil
		}
		return answer{string(terminal.AppendJSON(nil, indented.Bytes())) + "\n", v}, nil
	})
}

// schemaFlags describe a schema to send.
type schemaFlags struct {
	command       *cobra.Command
	kind          string
	file, message string
	properties    map[string]string
}

func addSchemaFlags(command *cobra.Command) *schemaFlags {
	f, flags := &schemaFlags{command: command, properties: map[string]string{}}, command.Flags()
	flags.Var(flagvalue.Text(&f.kind, "type", parsedBy(schema.ParseType)), "type", "avro, json, protobuf, protobuf-native, key-value, or a primitive such as string or int64")
	flags.StringVarP(&f.file, "file", "f", "", "the `file` with its definition, or - for standard input")
	flags.StringVar(&f.message, "message", "", "for protobuf-native, the message's full `name`; the file is then a descriptor set from protoc")
	flags.VarP(flagvalue.Properties(f.properties), "property", "p", "a property of the schema; it may be repeated")
	_ = command.MarkFlagRequired("type") // It has just been defined.
	return f
}

func (f *schemaFlags) body() (string, error) {
	kind, _ := schema.ParseType(f.kind) // It was checked as a flag.
	definition, err := f.read()
	switch {
	case err != nil:
	case f.message != "" && kind != schema.ProtobufNative:
		err = errors.New("--message is only for --type protobuf-native")
	case f.message != "":
		definition, err = schema.NativeDefinition(definition, f.message)
	case f.file == "" && slices.Contains([]schema.Type{schema.Avro, schema.JSON, schema.Protobuf, schema.ProtobufNative, schema.KeyValue}, kind):
		err = fmt.Errorf("a schema of type %v needs its definition, with --file", kind)
	case !utf8.Valid(definition):
		err = fmt.Errorf("%s is not text; a descriptor set needs --message", f.file)
	}
	return asJSON(map[string]any{"type": kind.String(), "schema": string(definition), "properties": f.properties}), err
}

func (f *schemaFlags) read() ([]byte, error) {
	if f.file == "" {
		return nil, nil
	}
	in, err := openInput(f.command, f.file)
	if err != nil {
		return nil, err
	}
	defer func() { _ = in.Close() }()
	definition, err := io.ReadAll(io.LimitReader(in, schema.MaxBytes+1))
	if len(definition) > schema.MaxBytes {
		return nil, fmt.Errorf("%s has more than the %d bytes that a schema may", f.file, schema.MaxBytes)
	}
	return textfile.Decode(definition), err
}

func (f *schemaFlags) post(server admin, topic names.Topic, action string, reply any) error {
	body, err := f.body()
	if err != nil {
		return err
	}
	return server.call(http.MethodPost, schemaPath(topic, action), body, reply)
}

func newSchemaUpload() *cobra.Command {
	command := &cobra.Command{
		Use: "upload TOPIC", Short: "Add a version, if the topic's schema-compatibility allows it", Args: takes(isTopic),
		Example: `  varve schema upload orders --type avro -f order.avsc
  varve schema upload names --type string
  protoc --include_imports -o order.desc order.proto
  varve schema upload orders --type protobuf-native -f order.desc --message shop.Order`,
	}
	flags := addSchemaFlags(command)
	return adminCommand(command, func(server admin, args []string) (answer, error) {
		topic := checkedTopic(args[0])
		var uploaded struct{ Version struct{ Version int64 } }
		if err := flags.post(server, topic, "schema", &uploaded); err != nil {
			return answer{}, err
		}
		return said("It is version %d of the schema of %v.", uploaded.Version.Version, topic).with("version", uploaded.Version.Version), nil
	})
}

func newSchemaCheck() *cobra.Command {
	command := &cobra.Command{
		Use: "check TOPIC", Short: "Fail, with the field and the direction, if a schema could not be added", Args: takes(isTopic),
		Example: "  varve schema check orders --type avro -f order.avsc",
	}
	flags := addSchemaFlags(command)
	return adminCommand(command, func(server admin, args []string) (answer, error) {
		topic := checkedTopic(args[0])
		var checked struct{ SchemaCompatibilityStrategy string }
		if err := flags.post(server, topic, "compatibility", &checked); err != nil {
			return answer{}, err
		}
		return said("%v would take it, under %s.", topic, printable(checked.SchemaCompatibilityStrategy)).with("strategy", checked.SchemaCompatibilityStrategy), nil
	})
}

func newSchemaDelete() *cobra.Command {
	var force bool
	command := &cobra.Command{
		Use: "delete TOPIC", Short: "Leave a topic with no schema, so that it takes any", Args: takes(isTopic),
		Long: `Leave a topic with no schema, so that it takes any. The old versions are kept
for the messages that name them, unless --force is given.`,
		Example: "  varve schema delete orders --dry-run",
	}
	command.Flags().BoolVar(&force, "force", false, "remove the definitions too; messages that name them cannot be decoded any more")
	return destructiveCommand(command, func(server admin, args []string) (answer, error) {
		topic := checkedTopic(args[0])
		versions, err := server.schemas(topic)
		kept := "Keeps the definitions, for the messages that name them."
		if force {
			kept = "Removes every definition, those deleted earlier too, for good. Messages that name them cannot be decoded any more."
		}
		return forecast(fmt.Sprint("deleting the schema of ", topic), fmt.Sprintf("Deletes %s, so that the topic takes any schema.", units.Counted(len(versions), "version")), kept).
			followedBy("\n"+describeSchemas(topic, versions)).with("versions", versions), err
	}, func(server admin, args []string) (answer, error) {
		topic := checkedTopic(args[0])
		return server.change(http.MethodDelete, fmt.Sprint(schemaPath(topic, "schema"), "&force=", force), "", "%v has no schema.", topic)
	})
}
