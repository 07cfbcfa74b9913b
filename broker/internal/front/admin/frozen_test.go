package admin

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/frozen"
)

type describedType struct {
	Ref                         string `json:"$ref"`
	Type                        any
	Properties                  map[string]*describedType
	Items, AdditionalProperties *describedType
}

type describedBody struct {
	Content map[string]struct{ Schema *describedType }
}

// fields has a line for each leaf. within is the named types that it is inside of.
func (d *describedType) fields(at string, named map[string]*describedType, within ...string) (lines []string) {
	switch name := path.Base(d.Ref); {
	case slices.Contains(within, name):
	case d.Ref != "":
		return named[name].fields(at, named, append(within, name)...)
	case d.Items != nil:
		return d.Items.fields(at+"[]", named, within...)
	case d.AdditionalProperties != nil:
		return d.AdditionalProperties.fields(at+".*", named, within...)
	case d.Properties == nil:
		return []string{fmt.Sprint(at, " ", d.Type)}
	}
	for name, field := range d.Properties {
		lines = append(lines, field.fields(at+"."+name, named, within...)...)
	}
	return lines
}

// Pulsar fixes the bodies of its routes, so only those of our own are listed.
func TestNoRouteIsTakenAway(t *testing.T) {
	var api struct {
		Paths      map[string]map[string]json.RawMessage
		Components struct{ Schemas map[string]*describedType }
	}
	testkit.Must(t, json.Unmarshal(describe(routes{}.table()), &api))
	var lines []string
	for at, methods := range api.Paths {
		delete(methods, "parameters")
		for method, text := range methods {
			var operation struct {
				Parameters  []struct{ Name string }
				RequestBody describedBody
				Responses   map[string]describedBody
			}
			testkit.Must(t, json.Unmarshal(text, &operation))
			route := at + " " + strings.ToUpper(method)
			lines = append(lines, route)
			for _, parameter := range operation.Parameters {
				lines = append(lines, route+" ?"+parameter.Name)
			}
			for verb, body := range map[string]describedBody{" takes $": operation.RequestBody, " gives $": operation.Responses["200"]} {
				if schema := body.Content["application/json"].Schema; schema != nil && strings.HasPrefix(at, "/varve/") {
					lines = append(lines, schema.fields(route+verb, api.Components.Schemas)...)
				}
			}
		}
	}
	frozen.Check(t, "testdata/frozen.txt", lines, *update)
}
