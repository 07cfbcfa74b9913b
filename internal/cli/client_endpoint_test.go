package cli

import (
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
)

func TestAddressLists(t *testing.T) {
	for text, want := range map[string]string{
		"a":                         "a:6650",
		"a:1, b:2,a:1":              "a:1,b:2",
		"pulsar://a:1,b":            "pulsar://a:1,b:6650",
		"pulsar://a:1/,pulsar://b/": "pulsar://a:1,b:6650",
		"[::1]:1,PULSAR+SSL://b:2":  "pulsar+ssl://[::1]:1,b:2",
	} {
		if got, err := pulsarProtocol.parse(text); got.String() != want || err != nil {
			t.Errorf("%s gives %v, %v; want %s", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"a,,b":                          `"" is not of the form`,
		"a,http://b":                    `"http://b" is not of the form pulsar://`,
		"::1":                           "is not of the form",
		"a:1?b":                         "is not of the form",
		"a:70000":                       "is not of the form",
		"a:1;b:2":                       "is not of the form",
		"pulsar://a,pulsar+ssl://b":     "has both",
		strings.Repeat("a,", 100) + "a": "the most is 100",
	} {
		_, err := pulsarProtocol.parse(text)
		testkit.WantError(t, err, want)
	}
}
