package e2e

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/testkit"
)

var (
	fencedBlock     = regexp.MustCompile("(?s)```(sh|text)\n(.*?)```")
	loopbackAddress = regexp.MustCompile(`127\.0\.0\.1:\d+`)
)

// walkthrough returns the section's commands, and the blocks that say what they print.
func walkthrough(t *testing.T) (script string, outputs []string) {
	page, err := os.ReadFile("../../docs/security.md")
	testkit.Must(t, err)
	_, section, _ := strings.Cut(string(page), "\n## From nothing to a secured cluster\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, block := range fencedBlock.FindAllStringSubmatch(section, -1) {
		if block[1] == "sh" {
			script += block[2]
		} else {
			outputs = append(outputs, block[2])
		}
	}
	if script == "" || len(outputs) == 0 {
		t.Fatal("the page has no walkthrough")
	}
	return script, outputs
}

func TestSecurityWalkthrough(t *testing.T) {
	script, outputs := walkthrough(t)
	free := map[string]string{}
	script = loopbackAddress.ReplaceAllStringFunc(script, func(address string) string {
		if free[address] == "" {
			free[address] = freeAddress(t)
		}
		return free[address]
	})
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	dir, printed := t.TempDir(), &testkit.Log{}
	shell := exec.CommandContext(ctx, "sh", "-euc", script)
	shell.Dir, shell.Env, shell.Stdout, shell.Stderr = dir, []string{"PATH=" + filepath.Dir(varvePath)}, printed, printed
	// The servers are in the shell's own process group, so a script that fails leaves none behind.
	shell.SysProcAttr, shell.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, time.Second
	testkit.Must(t, shell.Start())
	err := shell.Wait()
	left := syscall.Kill(-shell.Process.Pid, syscall.SIGKILL)
	if err != nil {
		logs, _ := filepath.Glob(filepath.Join(dir, "*.log"))
		for _, path := range logs {
			text, _ := os.ReadFile(path)
			t.Logf("%s:\n%s", filepath.Base(path), text)
		}
		t.Fatalf("%v, after printing:\n%s", err, printed)
	}
	if !errors.Is(left, syscall.ESRCH) {
		t.Error("it left a process running")
	}
	rest := printed.String()
	for _, output := range outputs {
		var found bool
		if _, rest, found = strings.Cut(rest, output); !found {
			t.Fatalf("the page promises, in its turn:\n%s\nand the commands printed:\n%s", output, printed)
		}
	}
	audit, err := os.ReadFile(filepath.Join(dir, "audit.log"))
	testkit.Must(t, err)
	wantParts(t, string(audit), `"event":"change","role":"alice"`, `"event":"forbidden","role":"shop"`)
}
