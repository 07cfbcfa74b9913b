package cli

import (
	"fmt"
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

func TestASettingThatDecidesALossIsAnnouncedUnlessItWasTyped(t *testing.T) {
	for _, test := range []struct{ line, variables, file, want string }{
		{line: "topic delete t", variables: "VARVE_DRY_RUN=1", want: `--dry-run is "1", from VARVE_DRY_RUN`},
		{line: "topic delete t", file: "dry-run: true", want: `--dry-run is "true", from the config file`},
		{line: "topic delete t", variables: "VARVE_DRYRUN=yes", want: "has no --dryrun"},
		{line: "topic create t", variables: "VARVE_DRY_RUN=1", want: "has no --dry-run"},
		{line: "tenant delete t", variables: "VARVE_FORCE=true", want: `--force is "true"`},
		{line: "subscription set t s --backoff 1s", variables: "VARVE_TTL=1s", want: `--ttl is "1s"`},
		{line: "subscription create t s", variables: "VARVE_KEY=k", want: `--key is "k"`},

		{line: "topic delete t --dry-run", variables: "VARVE_DRY_RUN=1 VARVE_OUTPUT=json VARVE_TIMEOUT=1s"},
		{line: "topic create t", variables: "VARVE_DRY_RUN=0"},
		{line: "produce t", variables: "VARVE_TTL=1s VARVE_KEY=k"},
		{line: "metastore member remove m --etcd a:1", variables: "VARVE_TLS_CA=ca", file: "etcd: b:1"},
	} {
		command, err := settled(t, test.line, test.variables, test.file)
		said := fmt.Sprint(command.ErrOrStderr())
		if err != nil {
			said = err.Error()
		}
		if (said == "") != (test.want == "") || !strings.Contains(said, test.want) {
			t.Errorf("%+v gives %q", test, said)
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
		if got := strings.Replace(resetCommand(command, "t", "s", "1:2"), " --config "+shellWord(flagText(command, configFlag)), "", 1); got != "varve subscription reset t s --to 1:2 "+want {
			t.Errorf("with %s it is %s", variables, got)
		}
	}
}
