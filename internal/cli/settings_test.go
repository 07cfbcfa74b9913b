package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func configure(t *testing.T, file string, environment []string, args ...string) (command *cobra.Command, warnings string, err error) {
	path := filepath.Join(t.TempDir(), "varve.yaml")
	if err := os.WriteFile(path, []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	var stderr bytes.Buffer
	root := newRoot()
	root.SetErr(&stderr)
	command, _, _ = root.Find([]string{"standalone"})
	if err := command.ParseFlags(args); err != nil {
		return nil, "", explainFlagError(command, err)
	}
	err = applySettings(command, append(environment, "VARVE_CONFIG="+path))
	return command, stderr.String(), err
}

func TestFlagBeatsVariableBeatsFile(t *testing.T) {
	command, warnings, err := configure(t,
		"\xef\xbb\xbf# as Windows saves it\r\ncluster: file\r\ndata-dir: file\r\nmemory-budget: 1 GiB\r\nledger-max-entries: 010",
		[]string{"VARVE_CLUSTER=variable", "VARVE_DATA_DIR=variable", "VARVE_SERVICE_HOST=10.0.0.1", "VARVE_KEEPALIVE=5s"},
		"--cluster", "flag")
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"cluster": "flag", "data-dir": "variable", "memory-budget": "1GiB", "ledger-max-entries": "10", "keep-alive": "30s",
	} {
		if got := command.Flag(name).Value.String(); got != want {
			t.Errorf("%s is %s; want %s", name, got, want)
		}
	}
	if want := "varve: ignoring VARVE_KEEPALIVE; did you mean VARVE_KEEP_ALIVE?\n"; warnings != want {
		t.Errorf("it warns %q", warnings)
	}
}

func TestSettingsAsPeopleWriteThem(t *testing.T) {
	t.Setenv("HOME", "/home/ada")
	command, _, err := configure(t, "data-dir: ~/varve\rpprof: Yes\rsuperusers:\r  - a\r  - b\rmemory-budget: 1\u00a0GB", []string{"VARVE_CLUSTER=east\r"})
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"data-dir": "/home/ada/varve", "pprof": "true", "superusers": "a,b", "memory-budget": "1000000000B", "cluster": "east"} {
		if got := flagText(command, name); got != want {
			t.Errorf("%s is %q; want %s", name, got, want)
		}
	}
}

func TestBadSettingsNameTheirCause(t *testing.T) {
	for _, test := range []struct{ file, variable, flag, want string }{
		{file: "dataDir: x", want: `line 1: unknown key "dataDir"; did you mean data-dir?`},
		{file: "zookeeper: x", want: `unknown key "zookeeper"; --help`},
		{file: "cluster: a\n---\ncluster: b", want: "line 3: cluster is already set on line 1"},
		{file: "data-dir:", want: "needs a single value"},
		{file: "data-dir: [a, b]", want: "needs a single value"},
		{file: "data-dir=x", want: "key: value"},
		{file: "cluster: a\n\tdata-dir: x", want: "line 2"},
		{file: "\nmemory-budget: 512M", want: `line 2: memory-budget: "512M" has no clear unit`},
		{file: "cluster: a\n# caf\xe9", want: "line 2 is not UTF-8"},
		{file: "cluster: a: b", want: "line 1: "},
		{file: "cluster: &a " + strings.Repeat("a", 250) + "\nsuperusers: [" + strings.Repeat("*a,", 1000) + "]", want: "superusers is longer than 128KiB"},
		{file: "url: a", want: `unknown key "url"`},
		{file: "pprof: maybe", want: "neither true nor false"},
		{variable: "VARVE_KEEP_ALIVE=30", want: `VARVE_KEEP_ALIVE: "30" is not a duration`},
		{flag: "--memory-budget=1MiB", want: "the least is 16MiB"},
		{flag: "--ledger-max-entries=0", want: "at least 1"},
		{flag: "--datadir=x", want: "did you mean --data-dir?"},
	} {
		if _, _, err := configure(t, test.file, []string{test.variable}, test.flag); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%+v fails with %v", test, err)
		}
	}
}

// find gives a command that has read no flags.
func find(t testing.TB, words ...string) *cobra.Command {
	command, _, err := newRoot().Find(words)
	if err = cmp.Or(err, command.ParseFlags(nil)); err != nil {
		t.Fatal(err)
	}
	command.SetErr(io.Discard)
	return command
}

func TestASettingReachesOnlyTheCommandThatItIsFor(t *testing.T) {
	for _, test := range []struct{ line, variables, file, flag, says string }{
		{line: "tenant delete t", variables: "VARVE_FORCE=true", flag: "-force", says: "ignoring VARVE_FORCE; did you mean VARVE_TENANT_DELETE_FORCE?"},
		{line: "tenant delete t", file: "force: true", flag: "-force", says: "did you mean tenant-delete-force?"},
		{line: "tenant delete t", variables: "VARVE_TOPIC_DELETE_FORCE=true", file: "topic-delete-force: true\nfrom: earliest", flag: "-force"},
		{line: "tenant delete t", variables: "VARVE_TENANT_DELETE_FORCE=true", flag: "+force", says: `--force is "true", from VARVE_TENANT_DELETE_FORCE`},
		{line: "subscription set t s --backoff 1s", variables: "VARVE_TTL=1s VARVE_KEY=k", flag: "-ttl"},
		{line: "subscription set t s", file: "subscription-set-ttl: 1s", flag: "+ttl", says: `--ttl is "1s", from the config file`},
		{line: "namespace revoke a/b role", variables: "VARVE_SUBSCRIPTION=s", flag: "-subscription"},
		{line: "bookie set-group b g", variables: "VARVE_RACK=top", flag: "-rack"},
		{line: "produce t", variables: "VARVE_TTL=1s", flag: "-ttl"},
		{line: "produce t", file: "ttl: 1s", flag: "-ttl", says: "ttl is a key of servers only; did you mean produce-ttl?"},
		{line: "produce t", variables: "VARVE_PRODUCE_TTL=1s", flag: "+ttl"},
		{line: "consume t", variables: "VARVE_FROM=earliest", flag: "+from"},
		{line: "standalone", variables: "VARVE_TTL=1s", flag: "+ttl"},
		{line: "schema get t", variables: "VARVE_SCHEMA_GET_VERSION=1", flag: "+version"},
		{line: "metastore member remove m", variables: "VARVE_TLS_CA=ca", file: "etcd: b:1", flag: "+etcd"},
		// Of two flags that stand in for each other, the higher rank wins.
		{line: "restore b --data-dir d", variables: "VARVE_ETCD=a:1", flag: "-etcd"},
		{line: "topic list", variables: "VARVE_TOKEN=t", file: "token-file: f", flag: "-token-file"},
		// Whoever asks for a dry run gets no change.
		{line: "topic delete t", variables: "VARVE_DRY_RUN=1", flag: "+dry-run", says: `--dry-run is "1", from VARVE_DRY_RUN`},
		{line: "topic delete t --dry-run", variables: "VARVE_DRY_RUN=1 VARVE_OUTPUT=json", flag: "+output"},
		{line: "topic delete t", variables: "VARVE_DRYRUN=yes", flag: "-dry-run", says: "has no --dryrun"},
		{line: "topic create t", variables: "VARVE_DRY_RUN=1", flag: "-dry-run", says: "has no --dry-run"},
		{line: "topic create t", file: "dry-run: yes", flag: "-dry-run", says: "has no --dry-run"},
		{line: "topic create t", variables: "VARVE_DRY_RUN=0", flag: "-dry-run"},
	} {
		command, err := settled(t, test.line, test.variables, test.file)
		said := fmt.Sprint(command.ErrOrStderr())
		if err != nil {
			said = err.Error()
		}
		if isSet := command.Flags().Changed(test.flag[1:]); isSet != (test.flag[0] == '+') || (said == "") != (test.says == "") || !strings.Contains(said, test.says) {
			t.Errorf("%+v: that it is set is %t, and it says %q", test, isSet, said)
		}
	}
}
