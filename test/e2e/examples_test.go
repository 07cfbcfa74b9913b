//go:build examples

package e2e

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/test/manual"
)

var grpcurl = flag.String("grpcurl", "", "the path of grpcurl")

// blocksOf gives a page's code in one language, with the server's address in place of the default.
func (s *server) blocksOf(page, language string) (blocks []string) {
	for _, b := range manual.Read(s.t, page).Blocks {
		if b.Language == language {
			blocks = append(blocks, strings.NewReplacer("127.0.0.1:6660", s.grpc, "127.0.0.1:6650", s.pulsar).Replace(b.Text))
		}
	}
	return blocks
}

func shell(t *testing.T, dir, script string, env ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, append(append(os.Environ(), "no_proxy=127.0.0.1"), env...)
	result := run(t, cmd, "")
	if result.exitCode != 0 {
		t.Fatalf("%s\n%s%s", script, result.stdout, result.stderr)
	}
	return result.stdout
}

func TestExamplesOfGRPC(t *testing.T) {
	s, dir := startServer(t), t.TempDir()
	scripts := s.blocksOf("docs/grpc.md", "sh")
	path := "PATH=" + filepath.Dir(*grpcurl) + ":" + os.Getenv("PATH")
	printed := shell(t, dir, scripts[0], path)
	wantParts(t, printed, "varve.v1.MessagingService\n", `"SERVING"`)
	wantSame(t, strings.Count(printed, `"payload": "aGVsbG8="`), 2)

	testkit.Must(t, os.CopyFS(filepath.Join(dir, "proto/varve/v1"), os.DirFS("../../proto/varve/v1")))
	for i, program := range s.blocksOf("docs/grpc.md", "python") {
		testkit.Must(t, os.WriteFile(filepath.Join(dir, "example.py"), []byte(program), 0o600))
		wantText(t, shell(t, dir, scripts[1]+"python3 example.py"), []string{"ada hello\n", "sent welcome\n"}[i])
		wantParts(t, s.statsOf("mail"), `"msgBacklog":0,`)
	}

	wantParts(t, shell(t, dir, scripts[2], path), "COMPACTION_STATE_DONE", `"payload": "aGVsbG8="`)
	wantParts(t, shell(t, dir, scripts[3], path), `"schemaVersion": "0"`, "SCHEMA_TYPE_STRING")
	wantSame(t, len(scripts), 4)
}

func TestExamplesOfQueues(t *testing.T) {
	s, dir := startServer(t), t.TempDir()

	for i, program := range s.blocksOf("docs/queues.md", "go") {
		path := filepath.Join(dir, "main.go")
		testkit.Must(t, os.WriteFile(path, []byte(program), 0o600))
		wantText(t, shell(t, "../..", `go run "$PROGRAM"`, "PROGRAM="+path), []string{
			"attempt 1 at broken.png\nattempt 2 at broken.png\nattempt 3 at broken.png\ngave up: delivery-limit\n", "HELLO\n",
		}[i])
	}
}

// The module comes from a repository, as it does for users, so a replace or a file that is not committed would show.
func TestExampleOfTheREADMEInAnotherModule(t *testing.T) {
	s, origin, dir := startServer(t), t.TempDir(), t.TempDir()
	shell(t, "../..", `git ls-files -z | xargs -0 tar c | tar x -C "$ORIGIN"
cd "$ORIGIN"
git init -q
git add -A
export GIT_AUTHOR_DATE=2026-01-01T00:00:00Z GIT_COMMITTER_DATE=2026-01-01T00:00:00Z
git -c user.name=test -c user.email=test@example.com commit -qm test`, "ORIGIN="+origin)
	testkit.Must(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte(s.blocksOf("README.md", "go")[0]), 0o600))
	printed := shell(t, dir, `go mod init example.com/scratch
go get "github.com/varve-io/varve/client@$(git -C "$ORIGIN" rev-parse HEAD)"
go run .`,
		"ORIGIN="+origin, "GOPRIVATE=github.com/varve-io", "GOFLAGS=", "GOWORK=off", "GIT_ALLOW_PROTOCOL=file:https",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+origin+".insteadOf", "GIT_CONFIG_VALUE_0=https://github.com/varve-io/varve")
	wantText(t, printed, "ada: one lamp\n")
	wantParts(t, s.statsOf("orders"), `"msgBacklog":0,`)
}
