package admin

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/varve-io/varve/internal/names"
)

// router takes the first route that fits. http.ServeMux would refuse Pulsar's paths as ambiguous.
type router []compiled

type compiled struct {
	*route
	method string
	parts  []string
}

const (
	anyMethod = "*"
	anyRest   = "..."
)

// shapes narrows the parts that share a place with fixed words.
var shapes = map[string]*regexp.Regexp{
	"{domain}": regexp.MustCompile(`^(non-)?persistent$`),
	"{bundle}": regexp.MustCompile(`^0x[0-9a-f]{8}_0x[0-9a-f]{8}$`),
}

func newRouter(table []route) (r router) {
	for i := range table {
		method, path, _ := strings.Cut(table[i].pattern, " ")
		if table[i].needs == 0 {
			panic("admin: no rule says who may " + table[i].pattern)
		}
		r = append(r, compiled{&table[i], method, strings.Split(path, "/")})
	}
	return r
}

// find returns the parts of the path as they were sent.
func (r router) find(request *http.Request) (found compiled, sent []string, err error) {
	sent = strings.Split(strings.TrimSuffix(request.URL.EscapedPath(), "/"), "/")
	var others []string
	for _, candidate := range r {
		if !candidate.fits(sent) {
			continue
		}
		if candidate.method == request.Method || candidate.method == anyMethod {
			return candidate, sent, nil
		}
		others = append(others, candidate.method)
	}
	if slices.Sort(others); len(others) > 0 {
		return found, nil, refuse(http.StatusMethodNotAllowed, "%s takes only %s", names.Quote(request.URL.Path), strings.Join(slices.Compact(others), ", "))
	}
	return found, nil, refuse(http.StatusNotFound, "this server has no route %s; %s lists them", names.Quote(request.Method+" "+request.URL.Path), openAPIPath)
}

func (c compiled) fits(sent []string) bool {
	for i, part := range c.parts {
		switch {
		case part == anyRest:
			return true
		case i == len(sent):
			return false
		case !strings.HasPrefix(part, "{"):
			if part != sent[i] {
				return false
			}
		case sent[i] == "" || shapes[part] != nil && !shapes[part].MatchString(sent[i]):
			return false
		}
	}
	return len(sent) == len(c.parts)
}

func (c compiled) setPathValues(request *http.Request, sent []string) {
	for i, part := range c.parts {
		if name, named := strings.CutPrefix(part, "{"); named {
			value, _ := url.PathUnescape(sent[i]) // The server has parsed it already.
			request.SetPathValue(strings.TrimSuffix(name, "}"), value)
		}
	}
}
