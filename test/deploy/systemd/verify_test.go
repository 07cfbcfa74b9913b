package systemd

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/test/deploy/internal/testkit/sandbox"
)

const (
	source     = "../../../deploy/systemd"
	binaryPath = "/usr/local/bin/varve"
)

func TestSystemdFindsNothingWrong(t *testing.T) {
	dir := t.TempDir()
	testkit.Must(t, os.CopyFS(dir, os.DirFS(source)))
	units, _ := filepath.Glob(filepath.Join(dir, "*.service"))
	if len(units) != 4 {
		t.Fatalf("the units are %q", units)
	}
	for _, path := range units {
		// It wants the program to be there.
		text, err := os.ReadFile(path)
		testkit.Must(t, err)
		testkit.Must(t, os.WriteFile(path, []byte(strings.ReplaceAll(string(text), binaryPath, "/bin/true")), 0o644))
	}
	// An unknown key is only a warning, so it must print nothing.
	if output, err := exec.Command("systemd-analyze", append([]string{"verify"}, units...)...).CombinedOutput(); err != nil || len(output) > 0 {
		t.Errorf("verify: %v\n%s", err, output)
	}
	// Its score for exposure, out of 100, is over 90 for a unit with no sandbox.
	sandbox.Run(t, append([]string{"systemd-analyze", "security", "--offline=true", "--threshold=20"}, units...)...)
}

func TestTheUnitsUserIsCreated(t *testing.T) {
	root := t.TempDir()
	testkit.Must(t, os.Mkdir(filepath.Join(root, "etc"), 0o755))
	line, err := os.ReadFile(filepath.Join(source, "varve.sysusers"))
	testkit.Must(t, err)
	_, err = sandbox.Output(string(line), "systemd-sysusers", "--root", root, "-")
	testkit.Must(t, err)
	users, err := os.ReadFile(filepath.Join(root, "etc/passwd"))
	testkit.Must(t, err)
	for _, role := range []string{"standalone", "metastore", "bookie", "broker"} {
		if user := readUnit(t, role)["User"]; !strings.HasPrefix(string(users), user+":") {
			t.Errorf("the %s runs as %q, and the users are %q", role, user, users)
		}
	}
}
