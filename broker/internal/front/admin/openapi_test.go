package admin

import (
	"bytes"
	"encoding/json"
	"flag"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
)

var update = flag.Bool("update", false, "rewrite docs/openapi.json")

func TestOpenAPIFileFollowsTheRoutes(t *testing.T) {
	const path = "../../../../docs/openapi.json"
	described := describe(routes{}.table())
	if *update {
		testkit.Must(t, os.WriteFile(path, described, 0o644))
	}
	committed, err := os.ReadFile(path)
	if testkit.Must(t, err); !bytes.Equal(committed, described) || !json.Valid(described) {
		t.Fatal("it is out of date; run go test ./broker/internal/front/admin -update")
	}
}

func TestNoRouteHidesAnother(t *testing.T) {
	all := newRouter(routes{}.table())
	examples := strings.NewReplacer("{domain}", "persistent", "{bundle}", "0x00000000_0xffffffff", anyMethod, "GET")
	for _, r := range all {
		method, path, _ := strings.Cut(regexp.MustCompile(`\{\w+\}`).ReplaceAllString(examples.Replace(r.pattern), "x"), " ")
		if found, _, err := all.find(httptest.NewRequest(method, path, nil)); err != nil || found.route != r.route {
			t.Errorf("%s %s does not reach its route: %v", method, path, err)
		}
		if r.summary == "" && r.method != anyMethod {
			t.Errorf("%s has no summary", r.pattern)
		}
	}
}

func TestRouteWithoutARuleIsNotServed(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Fatal("it is accepted")
		}
	}()
	newRouter([]route{{pattern: "GET /new"}})
}
