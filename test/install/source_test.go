//go:build install && linux

package install

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
)

const (
	checkout   = "../.."
	tag        = "v0.99.0"
	commitDate = "2026-03-04T05:06:07Z"
	// releaseFlags are those of deploy/dist. With them a build shares its cache, from whichever directory.
	releaseFlags = "GOFLAGS=-trimpath -gcflags=all=-dwarf=false"
)

func read(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	testkit.Must(t, err)
	return content
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	return string(stdout)
}

// shell runs a script as whoever runs the test.
func shell(t *testing.T, dir, script string, environment ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	// MAKEFLAGS would carry the outer make's variables.
	cmd.Dir, cmd.Env = dir, append(append(os.Environ(), "MAKEFLAGS="), environment...)
	return strings.TrimSpace(output(t, cmd))
}

// newOrigin makes a repository of what git sees in the checkout, as one tagged commit.
func newOrigin(t *testing.T) (dir, commit string) {
	dir = t.TempDir()
	return dir, shell(t, checkout, `git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$ORIGIN"
cd "$ORIGIN"
git init -q
git add -A
git -c user.name=test -c user.email=test@example.com commit -qm test
git tag `+tag+`
git rev-parse HEAD`, "ORIGIN="+dir, "GIT_CONFIG_GLOBAL=/dev/null", "GIT_AUTHOR_DATE="+commitDate, "GIT_COMMITTER_DATE="+commitDate)
}

// report is what `varve version -o json` prints.
type report struct {
	Version, Commit, Date, Go, Platform string
	Modified                            bool
}

func reportOf(t *testing.T, binary string) (r report) {
	t.Helper()
	testkit.Must(t, json.Unmarshal([]byte(output(t, exec.CommandContext(t.Context(), binary, "version", "-o", "json"))), &r))
	return r
}

func wantReport(t *testing.T, binary string, want report) {
	t.Helper()
	want.Go, want.Platform = runtime.Version(), runtime.GOOS+"/"+runtime.GOARCH
	if got := reportOf(t, binary); got != want {
		t.Errorf("varve version gives %+v, want %+v", got, want)
	}
	text := output(t, exec.CommandContext(t.Context(), binary, "version"))
	for _, part := range []string{want.Version, want.Commit, want.Date, want.Go, want.Platform} {
		if !strings.Contains(text, part) || strings.Contains(text, "modified") != want.Modified {
			t.Fatalf("varve version prints %q, want %+v", text, want)
		}
	}
}

func TestGoInstall(t *testing.T) {
	origin, _ := newOrigin(t)
	// A module cache of its own keeps the made-up tag out of the real one, which serves it the dependencies.
	modules, bin := t.TempDir(), t.TempDir()
	downloads := filepath.Join(shell(t, checkout, "go mod download && go env GOMODCACHE"), "cache", "download")
	shell(t, t.TempDir(), commandsUnder(t, "docs/install.md", "## With Go"), "VERSION="+tag,
		"GOBIN="+bin, "GOMODCACHE="+modules, "GOPROXY=file://"+downloads, "GOSUMDB=off", "GOPRIVATE=github.com/varve-io",
		releaseFlags+" -modcacherw", "CGO_ENABLED=0", "GOWORK=off", "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+origin+".insteadOf", "GIT_CONFIG_VALUE_0=https://github.com/varve-io/varve")
	// The binary must need nothing from its source.
	testkit.Must(t, os.RemoveAll(origin))
	testkit.Must(t, os.RemoveAll(modules))

	home := newHome(t)
	give(t, home, filepath.Join(bin, "varve"))
	wantReport(t, filepath.Join(home, "varve"), report{Version: tag})
	runQuickStart(t, home, `PATH="$HOME:$PATH"`)
}

func TestMakeBuildSaysThatItIsModified(t *testing.T) {
	origin, commit := newOrigin(t)
	shell(t, origin, "echo >>README.md && make build", releaseFlags+" -buildvcs=false")
	wantReport(t, filepath.Join(origin, "bin/varve"), report{Version: tag + "+dirty", Commit: commit, Date: commitDate, Modified: true})
}
