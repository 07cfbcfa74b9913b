package e2e

import (
	"archive/zip"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/cli/bundle"
	"github.com/varve-io/varve/internal/cli/contexts"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

// withContexts runs commands that have a file of contexts of their own, and no other address.
func withContexts(t *testing.T) func(stdin string, args ...string) outcome {
	path := filepath.Join(t.TempDir(), "contexts.yaml")
	return func(stdin string, args ...string) outcome {
		t.Helper()
		cmd := command(t, args...)
		cmd.Env = append(cmd.Env, contexts.PathVariable+"="+path)
		return run(t, cmd, stdin)
	}
}

func TestContextsCompletionAndJSON(t *testing.T) {
	s, varve := startServer(t), withContexts(t)
	dead := freeAddress(t)
	wantSteps(t, varve, [][]string{
		{"context list", "no contexts"},
		{"context create away --admin-url " + dead + " --token hidden --use", "current one"},
		{"context create here --url " + s.pulsar + " --admin-url " + s.http, "varve context use here"},
		{"topic create orders --partitions 2 --context here", "Created"},
		{"context show", "away, the current one", "token|saved, and not shown"},
	}...)
	wantRefusals(t, varve, 5, [2]string{"topic list", "the context is away"})
	wantRefusals(t, varve, 6, [2]string{"context create here --url x", "already exists"})
	wantRefusals(t, varve, 3, [2]string{"context use none", "has away, here"})
	wantRefusals(t, varve, 2, [][2]string{
		{"produce t", "varve context set away --url"}, {"context set away --admin-url=", "needs an address"},
		{"topic list --json", "-o json"}, {"topic list --url x", "takes --admin-url"}, {"topic lsit --context here", "did you mean list?"},
		{"topic --force list", "flags come after"},
	}...)
	wantSteps(t, varve, [][]string{
		{"context use here", "current context is here"},
		{"context delete away --dry-run", dead},
		{"context list", "away|" + "-|" + dead, "here|*|" + s.pulsar},
		{"subscription create orders billing"}, {"subscription create other s"}, {"produce orders"},
		{"subscription skip orders billing --all", "--context here\n"},
	}...)

	noSearch := s.proxiedBy(func(w http.ResponseWriter, r *http.Request) bool { return lacksRoutes(w, r, "/varve/topics") })
	searching := s.proxiedBy(func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case r.URL.Path == "/varve/topics" && r.FormValue("in") == "public/default" && r.FormValue("search") == "o":
			_, _ = io.WriteString(w, `{"topics":[{"topic":"persistent://public/default/only"},{"topic":"persistent://public/default/not"},{"topic":"persistent://public/default/o\u202e"}]}`)
		case strings.HasSuffix(r.URL.Path, "/stats"):
			_, _ = io.WriteString(w, `{"subscriptions":{"s":{"isDurable":true,"msgBacklog":1,"msgBacklogInMessages":1,"backlogAgeMillis":7500000,"stalledReason":"why"}}}`)
		default:
			return false
		}
		return true
	})
	wantSteps(t, varve, []string{"subscription list other --admin-url " + searching, "OLDEST|NOT MOVING BECAUSE\ns|-|0|1 message|0|2h5m|why\n"})
	for line, want := range map[string]string{
		"consume o": "orders other :4",
		"topic stats --admin-url " + noSearch + " or":  "orders :4",
		"topic stats --admin-url " + searching + " o":  "only :4",
		"topic delete pub":                             "public/ :6",
		"topic delete public/":                         "public/default/ :6",
		"produce persistent://public/default/or":       "persistent://public/default/orders :4",
		"namespace delete public/d":                    "public/default :4",
		"subscription skip orders ":                    "billing :4",
		"consume orders -s ":                           "billing :4",
		"subscription set orders billing --forward ot": "other :4",
		"policy set orders rete":                       "retention :4",
		"topic list -o ":                               "json text :4",
		"topic list --context ":                        "away here :4",
		"topic stats --context away ":                  ":4",
	} {
		printed := varve("", append([]string{"__complete"}, strings.Split(line, " ")...)...).stdout
		wantSame(t, line+": "+strings.Join(strings.Fields(printed), " "), line+": "+want)
	}

	dir := t.TempDir()
	for _, step := range [][]string{
		{"context list", `"hasToken": true`}, {"version", `"platform"`}, {"ready", `"ready": true`},
		{"tenant create acme", `"tenant": "acme"`}, {"tenant show acme", `"namespaces": []`}, {"namespace list acme", "[]"}, {"tenant list", `"acme",`},
		{"namespace permissions public/default", `"grants": {}`}, {"namespace bundles public/default", `"0x00000000_`},
		{"topic list", `"partitions": 2`}, {"topic unload other", `"topic": "` + fullNamePrefix + `other"`}, {"topic compact other", `"values": 0`},
		{"subscription set other s --ttl 1h", `"ttl": "1h`}, {"subscription reset orders billing --to earliest", `"backlogMessages": 1`, `"undo": [`},
		{"policy set other ttl 120s", `"value": "2m"`}, {"policy list other", `"level": "topic"`}, {"schema list other", "[]"},
		{"transaction list", "[]"}, {"geo status", "[]"}, {"cluster status", `"problems"`}, {"repair status", `"ledgers"`},
		{"backup " + dir + "/b", `"withMessages": true`}, {"backup check " + dir + "/b", `"cluster": "standalone"`},
		{"token secret " + dir + "/s", `"file"`}, {"token create ann --secret " + dir + "/s", `"token": "eyJ`}, {"cert ca " + dir, `"membersCa"`},
		{"context delete here", `"context": "here"`},
	} {
		result := varve("", strings.Fields(step[0]+" -o json")...)
		wantSame(t, step[0]+result.stderr, step[0])
		printedJSON[any](t, result.stdout)
		wantParts(t, result.stdout, step[1:]...)
	}
	wantRefusals(t, varve, 3, [2]string{"context show", "no context is current"})
}

func readBundle(t *testing.T, path string) (files map[string]string, reasons map[string]string) {
	archive, err := zip.OpenReader(path)
	testkit.Must(t, err)
	defer func() { _ = archive.Close() }()
	files, reasons = map[string]string{}, map[string]string{}
	for _, file := range archive.File {
		reader, err := file.Open()
		testkit.Must(t, err)
		content, err := io.ReadAll(reader)
		testkit.Must(t, err)
		files[file.Name] = string(content)
	}
	manifest := printedJSON[bundle.Manifest](t, files[bundle.ManifestName])
	wantSame(t, len(manifest.Collected)+1, len(files))
	for _, gap := range manifest.Missing {
		reasons[gap.Name] = gap.Reason
	}
	return files, reasons
}

func TestDebugBundleGoesOnAndHasNoSecret(t *testing.T) {
	const planted = "hunter2"
	s, dir, dead := startSecured(t, "--pprof"), t.TempDir(), freeAddress(t)
	producer := s.clientWith(s.adminToken).Producer(pulsar.ProducerOptions{Topic: "t", Name: s.adminToken[:20] + ".a.b", Properties: map[string]string{"db": planted}})
	pulsartest.Publish(t, producer, planted)
	folderOf := func(address string) string { return "nodes/" + strings.ReplaceAll(address, ":", "_") + "/" }
	save := func(token, name string, flags ...string) outcome {
		return s.tryCLIWith(token, "", slices.Concat([]string{"debug", "bundle", filepath.Join(dir, name), "--cpu-profile", "0"}, flags)...)
	}
	saved := save(s.adminToken, "all.zip", "--nodes", dead, "--topic", "absent", "--cpu-profile", "1s")
	wantSame(t, saved.exitCode, 0)
	wantParts(t, saved.stdout, "NOT COLLECTED", "connection refused")
	files, reasons := readBundle(t, filepath.Join(dir, "all.zip"))
	for name, part := range map[string]string{
		"cluster/status.json": `"problems"`, "cluster/policies.json": `"retention"`, "topics/persistent/public/default/t/stats.json": `"msgInCounter": 1`,
		"topics/persistent/public/default/t/ledgers.json": `"ledgers"`, folderOf(s.http) + "metrics.txt": "varve_topics", folderOf(s.http) + "goroutines.txt": "goroutine profile",
		folderOf(s.http) + "cpu.pprof": "\x1f\x8b", folderOf(s.http) + "heap.pprof": "\x1f\x8b",
	} {
		wantParts(t, name+files[name]+reasons[name], part)
	}
	wantParts(t, reasons["topics/persistent/public/default/absent/"], "does not exist")
	wantParts(t, reasons[folderOf(dead)], "does not answer")
	for name, content := range files {
		if strings.Contains(content, planted) || strings.Contains(content, s.adminToken[:20]) {
			t.Errorf("%s has a secret", name)
		}
	}
	info, err := os.Stat(filepath.Join(dir, "all.zip"))
	testkit.Must(t, err)
	wantSame(t, info.Mode(), 0o600)
	save(s.adminToken, "all.zip").wantRefusal(t, "never overwritten")

	// The only broker is not asked again at the address that it advertises.
	tunnel := strings.Replace(s.http, "127.0.0.1", "localhost", 1)
	wantSame(t, save(s.adminToken, "far.zip", "--admin-url", tunnel).exitCode, 0)
	files, _ = readBundle(t, filepath.Join(dir, "far.zip"))
	wantSame(t, []bool{files[folderOf(tunnel)+"metrics.txt"] != "", files[folderOf(s.http)+"metrics.txt"] != ""}, []bool{true, false})

	wantSame(t, save(s.keys.token("shop"), "some.zip").exitCode, 0)
	_, reasons = readBundle(t, filepath.Join(dir, "some.zip"))
	wantParts(t, reasons["cluster/status.json"], "superuser")
	none := save(s.adminToken, "none.zip", "--admin-url", dead)
	none.wantRefusal(t, "nothing could be collected", "cannot reach")
	wantSame(t, none.exitCode, 5)
}
