//go:build examples

package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/test/manual"
)

// tools are all the programs but varve and grpcurl that a page's blocks can run.
var tools = []string{"cat", "cp", "curl", "grep", "head", "jq", "mkdir", "python3", "seq"}

// defaults are the variables that keep a command which names no address from the default port.
var defaults = map[string]string{
	"URL": "6650", "ADMIN_URL": "8080", "PULSAR_ADDR": "6650", "HTTP_ADDR": "8080", "GRPC_ADDR": "6660", "ETCD": "2379", "LISTEN_ADDR": "3181", "PEER_ADDR": "2380",
}

// promised is what the comments of a page say that its commands print.
var promised = map[string][]string{
	"docs/queues.md":          {"lamp\ndesk\n", "europe|done", "gold|waiting", "rest|done", "welcome\n", "Returned 1 dead letter", "mail.\nwelcome\n"},
	"docs/geo-replication.md": {"\nhello\n"},
	"docs/offload.md":         {"\nlamp\n"},
	"docs/security.md":        {`"event":"forbidden","role":"shop"`},
}

var (
	startsAServer = regexp.MustCompile(`(?m)^[^#\n]*\b(varve|member) (standalone|broker)\b`)
	// A block that ends with a server leaves the reader to open another terminal.
	endsWithAServer = regexp.MustCompile(`(?m)^([^#\n]*\bvarve standalone\b[^#&\n]*)(#.*)?\n\z`)
)

// TestExamplesOfTheManual runs each page's blocks in one shell, in an empty folder, beside a new server unless the page starts its own.
func TestExamplesOfTheManual(t *testing.T) {
	for _, page := range manual.Pages(t) {
		if blocks := page.Runs(); len(blocks) > 0 {
			t.Run(filepath.Base(page.Path), func(t *testing.T) {
				inParallel(t)
				printed := runScript(t, scriptOf(t, page.Path, blocks))
				wantParts(t, printed, promised[page.Path]...)
				for _, b := range blocks {
					_, own, _ := strings.Cut(printed, labelOf(page.Path, b)+"\n")
					if own, _, _ = strings.Cut(own, "--- "+page.Path); !strings.Contains(own, b.Prints) {
						t.Errorf("%s is said to print:\n%s\nand prints:\n%s", labelOf(page.Path, b), b.Prints, own)
					}
				}
			})
		}
	}
}

func labelOf(page string, b manual.Block) string { return fmt.Sprintf("--- %s:%d", page, b.Line) }

func scriptOf(t *testing.T, page string, blocks []manual.Block) (script string) {
	const inBackground = " &\nvarve ready --wait 1m\n"
	for _, b := range blocks {
		if found := b.Outside(); found != "" {
			t.Fatalf("%s names %s, which is not this test's", labelOf(page, b), found)
		}
		script += fmt.Sprintf("echo '%s'\n%s%s", labelOf(page, b), b.Given, endsWithAServer.ReplaceAllString(b.Text, "$1"+inBackground))
	}
	if !startsAServer.MatchString(script) {
		script = "varve standalone --data-dir server" + inBackground + script
	}
	for name, port := range defaults {
		script = fmt.Sprintf("export VARVE_%s=127.0.0.1:%s\n", name, port) + script
	}
	free := map[string]string{}
	return manual.Loopback.ReplaceAllStringFunc(script, func(address string) string {
		_, port, _ := strings.Cut(address, ":")
		if free[port] == "" {
			free[port] = freeAddress(t)
		}
		return free[port]
	})
}

// workplace is a folder with what pages use of a checkout.
func workplace(t *testing.T) (dir string) {
	dir = t.TempDir()
	bin := filepath.Join(dir, "bin")
	testkit.Must(t, os.Mkdir(bin, 0o700))
	testkit.Must(t, os.Symlink(varvePath, filepath.Join(bin, "varve")))
	testkit.Must(t, os.Symlink(*grpcurl, filepath.Join(bin, "grpcurl")))
	testkit.Must(t, os.CopyFS(filepath.Join(dir, "proto/varve/v1"), os.DirFS(filepath.Join(manual.Root, "proto/varve/v1"))))
	return dir
}

func runScript(t *testing.T, script string) string {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	dir := workplace(t)
	// A tool may be a script that needs others, so each gets the real path.
	prelude := ""
	for _, tool := range tools {
		prelude += fmt.Sprintf("%s() { PATH=$REAL_PATH command %[1]s \"$@\"; }\n", tool)
	}
	// It waits for its servers, so that their folder can be removed.
	prelude += "trap 'jobs=$(jobs -p); [ -z \"$jobs\" ] || { kill -9 $jobs || :; wait; } 2> /dev/null' EXIT\n"
	shell := exec.CommandContext(ctx, "bash", "-euo", "pipefail", "-c", prelude+script)
	shell.Env = []string{"PATH=" + filepath.Join(dir, "bin"), "REAL_PATH=" + os.Getenv("PATH"), "HOME=" + dir, "PYTHONPATH=" + os.Getenv("PYTHONPATH")}
	// The servers are in the shell's own process group, so none outlives a shell that is killed.
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	log, err := os.Create(filepath.Join(t.TempDir(), "printed"))
	testkit.Must(t, err)
	defer func() { _ = log.Close() }()
	shell.Dir, shell.Stdout, shell.Stderr = dir, log, log
	testkit.Must(t, shell.Start())
	failure := shell.Wait()
	_ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) // The page may have stopped them all.
	text, err := os.ReadFile(log.Name())
	if testkit.Must(t, err); failure != nil {
		t.Fatalf("%v, after printing:\n%s", failure, text)
	}
	return string(text)
}
