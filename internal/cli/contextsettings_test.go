package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/cli/contexts"
	"github.com/varve-io/varve/internal/testkit"
)

const twoContexts = `current: prod
contexts:
  prod: {url: "prod:1", admin-url: "prod:2", token: secret}
  test: {admin-url: [a, b], token-file: /test.token}
  bare: {url: "bare:1"}
`

func TestAContextHasTheRankOfWhatNamesIt(t *testing.T) {
	path := testkit.WriteFile(t, []byte(twoContexts))
	for _, test := range []struct{ line, variables, file, want string }{
		{line: "topic list", want: "prod:2 secret "},
		{line: "topic list --context test", want: "a:8080,b:8080  /test.token"},
		{line: "topic list", variables: "VARVE_CONTEXT=test\r", want: "a:8080,b:8080  /test.token"},
		{line: "topic list", file: "context: test", want: "a:8080,b:8080  /test.token"},

		// The current context's token goes to no other address.
		{line: "topic list --admin-url x:1", want: "x:1  "},
		{line: "topic list", variables: "VARVE_URL=x:1", want: "127.0.0.1:8080  "},
		{line: "topic list", file: "url: x:1", want: "127.0.0.1:8080  "},

		{line: "topic list --context prod", variables: "VARVE_ADMIN_URL=x:1 VARVE_TOKEN_FILE=/x", want: "prod:2 secret "},
		{line: "topic list --context prod --admin-url x:1 --token-file /x", want: "x:1  /x"},
		{line: "topic list", variables: "VARVE_CONTEXT=prod VARVE_ADMIN_URL=x:1", want: "x:1 secret "},
		{line: "topic list", variables: "VARVE_CONTEXT=prod", file: "admin-url: x:1", want: "prod:2 secret "},
		{line: "produce t --context bare", variables: "VARVE_ADMIN_URL=x:1 VARVE_TOKEN=mine", want: "127.0.0.1:8080 mine "},

		{line: "topic list --context bare", variables: "VARVE_ADMIN_URL=x:1", want: "context bare has no admin-url"},
		{line: "topic list --context gone", want: "has prod, test, bare"},
	} {
		command, err := parse(strings.Fields(test.line))
		testkit.Must(t, err)
		err = applySettings(command, append(strings.Split(test.variables, " "), contexts.PathVariable+"="+path, "VARVE_CONFIG="+testkit.WriteFile(t, []byte(test.file))))
		got := fmt.Sprintf("%s %s %s", flagText(command, adminURLFlag), flagText(command, "token"), flagText(command, "token-file"))
		if err == nil && got != test.want || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("%+v gives %q, %v", test, got, err)
		}
	}
}

func TestALinkTakesAContextForEachSide(t *testing.T) {
	command, _, err := newRoot().Find([]string{"geo", "link"})
	testkit.Must(t, err)
	testkit.Must(t, command.ParseFlags([]string{"--to-context", "test"}))
	testkit.Must(t, applySettings(command, []string{contexts.PathVariable + "=" + testkit.WriteFile(t, []byte(twoContexts))}))
	testkit.Must(t, command.ValidateFlagGroups())
	for name, want := range map[string]string{adminURLFlag: "prod:2", "token": "secret", "to": "a:8080,b:8080", "to-token": "", "to-token-file": "/test.token"} {
		if got := flagText(command, name); got != want {
			t.Errorf("--%s is %q; want %q", name, got, want)
		}
	}
}
