package cli

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/cli/contexts"
	"github.com/varve-io/varve/internal/testkit"
)

const twoContexts = `current: prod
contexts:
  prod: {url: "prod:1", admin-url: "prod:2", token: secret}
  test: {admin-url: [a, b], token-file: /test.token}
  bare: {url: "bare:1"}
`

// settled has twoContexts too.
func settled(t *testing.T, line, variables, file string) (*cobra.Command, error) {
	command, err := parse(strings.Fields(line))
	testkit.Must(t, err)
	command.SetErr(&strings.Builder{})
	return command, applySettings(command, append(strings.Split(variables, " "),
		contexts.PathVariable+"="+testkit.WriteFile(t, []byte(twoContexts)), "VARVE_CONFIG="+testkit.WriteFile(t, []byte(file))))
}

func TestAContextHasTheRankOfWhatNamesIt(t *testing.T) {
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
		{line: "topic list --context prod --admin-url x:1", want: "x:1 secret "},
		{line: "topic list", variables: "VARVE_CONTEXT=prod", file: "admin-url: x:1", want: "prod:2 secret "},

		// Nor does that of a context which was not typed.
		{line: "topic list", variables: "VARVE_CONTEXT=prod VARVE_ADMIN_URL=x:1", want: "x:1  "},
		{line: "topic list --admin-url x:1", variables: "VARVE_CONTEXT=prod", want: "x:1  "},
		{line: "topic list --admin-url x:1", file: "context: prod", want: "x:1  "},

		// Another cluster's token does not go to a context's address.
		{line: "produce t --context bare", variables: "VARVE_ADMIN_URL=x:1 VARVE_TOKEN=mine", want: "127.0.0.1:8080  "},
		{line: "produce t --context bare", variables: "VARVE_CONTEXT=prod VARVE_TOKEN=mine", want: "127.0.0.1:8080  "},
		{line: "produce t --context bare", file: "token: mine\nurl: [x]", want: "127.0.0.1:8080  "},
		{line: "produce t --context bare", variables: "VARVE_CONTEXT=bare VARVE_TOKEN=mine", want: "127.0.0.1:8080 mine "},
		{line: "produce t --context bare", variables: "VARVE_TOKEN=mine", want: "127.0.0.1:8080 mine "},

		{line: "topic list --context bare", variables: "VARVE_ADMIN_URL=x:1", want: "context bare has no admin-url"},
		{line: "topic list --context gone", want: "has prod, test, bare"},
	} {
		command, err := settled(t, test.line, test.variables, test.file)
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
	for name, want := range map[string]string{adminURLFlag: "prod:2", "token": "secret", otherSide + adminURLFlag: "a:8080,b:8080", "to-token": "", "to-token-file": "/test.token"} {
		if got := flagText(command, name); got != want {
			t.Errorf("--%s is %q; want %q", name, got, want)
		}
	}
}

func TestAnUndoNamesItsCluster(t *testing.T) {
	for variables, want := range map[string]string{
		"": "--context prod", "VARVE_CONTEXT=test": "--context test", "VARVE_URL=x:1": "--admin-url 127.0.0.1:8080",
		"VARVE_CONTEXT=prod VARVE_ADMIN_URL=x:1 VARVE_TLS_CA=/ca VARVE_TOKEN=hidden": "--admin-url x:1 --tls-ca /ca",
	} {
		command, err := settled(t, "subscription skip t s --all", variables, "")
		testkit.Must(t, err)
		if got := strings.Replace(resetCommand(command, "t", "s", "1:2"), " --config "+shellWord(flagText(command, configFlag)), "", 1); got != "varve subscription reset t s --to id:1:2 "+want {
			t.Errorf("with %s it is %s", variables, got)
		}
	}
}

func TestANewContextTakesNothingOfAnotherCluster(t *testing.T) {
	for _, test := range []struct{ line, variables, file, want string }{
		{line: "context create c", variables: "VARVE_URL=x:1 VARVE_TOKEN=t", file: "tls-ca: /ca", want: "tls-ca token url"},
		{line: "context create c --url a", variables: "VARVE_TOKEN=t", want: "token url"},
		{line: "context create c --url a --token-file f", variables: "VARVE_TOKEN=t", want: "token-file url"},
		{line: "context create c --url a", variables: "VARVE_ADMIN_URL=x:1 VARVE_TOKEN=t", want: "url"},
		{line: "context create c --url a", variables: "VARVE_CONTEXT=prod VARVE_TOKEN=t", want: "url"},
		{line: "context create c", variables: "VARVE_URL=x:1", file: "admin-url: y:1\ntoken: t", want: "url"},
		{line: "context set c --tls-ca ca", variables: "VARVE_URL=x:1 VARVE_TOKEN=t", file: "token-file: f", want: "tls-ca"},
		{line: "context set c --tls-ca ca", variables: "VARVE_CONTEXT_SET_TOKEN=t", want: "tls-ca token"},
	} {
		command, err := settled(t, test.line, test.variables, test.file)
		given := slices.DeleteFunc(slices.Sorted(slices.Values(contexts.Keys)), func(key string) bool { return !command.Flags().Changed(key) })
		if err != nil || strings.Join(given, " ") != test.want {
			t.Errorf("%+v saves %q, %v", test, given, err)
		}
	}
}
