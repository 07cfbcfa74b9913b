package admin

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/varve-io/varve/broker/internal/service"
)

const openAPIPath = "/varve/openapi.json"

type object = map[string]any

func (rs routes) openAPIRoutes() []route {
	return []route{{
		pattern: "GET " + openAPIPath, needs: service.Connect, summary: "Describe this API", gives: object{},
		answer: func(call) (any, error) { return json.RawMessage(describe(rs.table())), nil },
	}}
}

// describe gives each path a line of its own, so that a change to the file is easy to read.
func describe(table []route) []byte {
	paths, known := map[string]object{}, schemas{}
	for _, r := range newRouter(table) {
		if r.method == anyMethod {
			continue
		}
		path := strings.Join(r.parts, "/")
		if paths[path] == nil {
			paths[path] = object{"parameters": pathParameters(r.parts, known)}
		}
		paths[path][strings.ToLower(r.method)] = r.operation(known)
	}
	var text bytes.Buffer
	text.WriteString(`{"openapi":"3.1.0",
"info":{"title":"Varve admin API","version":"2","description":"x-needs is what the caller's role must be allowed, on the narrowest thing in the path."},
"security":[{"token":[]},{"basic":[]},{"certificate":[]},{}],
"paths":`)
	writeLines(&text, paths)
	text.WriteString(`,
"components":{
"securitySchemes":{"token":{"type":"http","scheme":"bearer"},"basic":{"type":"http","scheme":"basic"},"certificate":{"type":"mutualTLS"}},
"responses":{"done":{"description":"Done, or nothing is set"},"refusal":{"description":"A refusal","content":{"application/json":{"schema":`)
	refusal, _ := json.Marshal(known.of(reflect.TypeFor[statusError]())) // It cannot fail.
	text.Write(refusal)
	text.WriteString("}}}},\n\"schemas\":")
	writeLines(&text, known)
	text.WriteString("}}\n")
	return text.Bytes()
}

func writeLines(text *bytes.Buffer, members map[string]object) {
	separator := "{\n"
	for _, name := range slices.Sorted(maps.Keys(members)) {
		encoded, _ := json.Marshal(members[name]) // It cannot fail.
		fmt.Fprintf(text, "%s%q:%s", separator, name, encoded)
		separator = ",\n"
	}
	text.WriteString("\n}")
}

func pathParameters(parts []string, known schemas) []object {
	parameters := []object{}
	for _, part := range parts {
		if name := strings.Trim(part, "{}"); name != part {
			schema := known.of(reflect.TypeFor[string]())
			if shapes[part] != nil {
				schema["pattern"] = shapes[part].String()
			}
			parameters = append(parameters, object{"name": name, "in": "path", "required": true, "schema": schema})
		}
	}
	return parameters
}

func (r compiled) operation(known schemas) object {
	responses := object{"default": object{"$ref": "#/components/responses/refusal"}}
	operation := object{"summary": r.summary, "x-needs": r.needs.String(), "responses": responses}
	if r.gives != nil {
		responses["200"] = object{"description": "The answer", "content": known.content(r.gives)}
	}
	if r.gives == nil || r.method == http.MethodGet && r.query == "applied" {
		responses["204"] = object{"$ref": "#/components/responses/done"}
	}
	if r.takes != nil {
		operation["requestBody"] = object{"content": known.content(r.takes)}
	}
	var parameters []object
	for name := range strings.FieldsSeq(r.query) {
		parameters = append(parameters, object{"name": name, "in": "query", "schema": object{"type": "string"}})
		operation["parameters"] = parameters
	}
	return operation
}

// schemas are the structs that have been met, by name.
type schemas map[string]object

func (s schemas) content(example any) object {
	switch example.(type) {
	case plainText:
		return object{"text/plain": object{"schema": object{"type": "string"}}}
	case []byte:
		return object{"application/octet-stream": object{}}
	}
	return object{"application/json": object{"schema": s.of(reflect.TypeOf(example))}}
}

func (s schemas) of(t reflect.Type) object {
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Interface || t == reflect.TypeFor[json.RawMessage]() || t == reflect.TypeFor[json.Number]():
		return object{}
	case t == reflect.TypeFor[[]byte]():
		return object{"type": "string", "contentEncoding": "base64"}
	case t.Kind() == reflect.Pointer:
		return s.of(t.Elem())
	case t.Kind() == reflect.Bool:
		return object{"type": "boolean"}
	case zero.CanInt() || zero.CanUint():
		return object{"type": "integer"}
	case zero.CanFloat():
		return object{"type": "number"}
	case t.Kind() == reflect.Slice || t.Kind() == reflect.Array:
		return object{"type": "array", "items": s.of(t.Elem())}
	case t.Kind() == reflect.Map:
		return object{"type": "object", "additionalProperties": s.of(t.Elem())}
	case t.Kind() == reflect.Struct:
		return s.ofStruct(t)
	}
	return object{"type": "string"}
}

func (s schemas) ofStruct(t reflect.Type) object {
	properties := object{}
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			properties[name] = s.of(field.Type)
		}
	}
	schema := object{"type": "object", "properties": properties}
	if t.Name() == "" || strings.Contains(t.Name(), "[") {
		return schema
	}
	s[t.Name()] = schema
	return object{"$ref": "#/components/schemas/" + t.Name()}
}
