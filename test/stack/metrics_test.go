//go:build stack

package stack

import (
	"errors"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/varve-io/varve/internal/testkit"
)

// metric sums over the servers.
func (p *project) metric(name string, addresses ...string) (sum float64) {
	p.t.Helper()
	for _, address := range addresses {
		page, err := p.metricsAt(address)
		testkit.Must(p.t, err)
		line := regexp.MustCompile(`(?m)^` + name + ` \S+$`).FindString(page)
		value, err := strconv.ParseFloat(strings.TrimPrefix(line, name+" "), 64)
		if err != nil {
			p.t.Fatalf("%s has no metric %s", address, name)
		}
		sum += value
	}
	return sum
}

func (p *project) metricsAt(address string) (string, error) {
	return p.get("http://" + address + "/metrics")
}

func (p *project) get(url string) (string, error) {
	request, err := http.NewRequestWithContext(testkit.Context(p.t), http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	page, err := io.ReadAll(response.Body)
	return string(page), errors.Join(err, response.Body.Close())
}
