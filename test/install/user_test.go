//go:build install && linux

package install

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/varve-io/varve/internal/testkit"
)

const (
	nobody = 65534
	// scriptVariable makes the test binary run that script, as the first process of its namespaces.
	scriptVariable = "INSTALL_TEST_SCRIPT"
)

func TestMain(m *testing.M) {
	if script := os.Getenv(scriptVariable); script != "" {
		fmt.Fprintln(os.Stderr, becomeShell(script))
		os.Exit(1)
	}
	m.Run()
}

// newHome makes the home of a user who is not root. Only its owner can enter t.TempDir.
func newHome(t *testing.T) string {
	home, err := os.MkdirTemp("", "varve-home-")
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, os.RemoveAll(home)) })
	if os.Getuid() == 0 {
		testkit.Must(t, os.Chown(home, nobody, nobody))
	}
	return home
}

// give copies a file into a home.
func give(t *testing.T, home, path string) {
	copied := filepath.Join(home, filepath.Base(path))
	testkit.Must(t, os.WriteFile(copied, read(t, path), 0o600))
	testkit.Must(t, os.Chmod(copied, 0o755))
}

// asUser runs a script in a home, and returns what it prints. The script has a network of its own, so the default
// ports are free, and no process outlives it.
func asUser(t *testing.T, home, script string, environment ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	self, err := os.Executable()
	testkit.Must(t, err)
	cmd := exec.CommandContext(ctx, self)
	cmd.Dir = home
	cmd.Env = append([]string{"HOME=" + home, "PATH=/usr/bin:/bin", scriptVariable + `=test "$(id -u)" != 0` + "\n" + script}, environment...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWPID}
	if uid, gid := os.Getuid(), os.Getgid(); uid != 0 {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		cmd.SysProcAttr.AmbientCaps = []uintptr{unix.CAP_NET_ADMIN}
	}
	return output(t, cmd)
}

// becomeShell returns only if it fails.
func becomeShell(script string) error {
	runtime.LockOSThread() // Capabilities belong to a thread.
	err := errors.Join(raiseLoopback(), unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0))
	if os.Getuid() == 0 {
		err = errors.Join(err, syscall.Setgroups(nil), syscall.Setgid(nobody), syscall.Setuid(nobody))
	}
	if err != nil {
		return err
	}
	return syscall.Exec("/bin/sh", []string{"sh", "-exc", script}, os.Environ())
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(socket) }()
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

// commandsUnder gives the shell blocks between a heading of a page and the next of the second level.
func commandsUnder(t *testing.T, page, heading string) (commands string) {
	_, section, found := strings.Cut(string(read(t, filepath.Join(checkout, page))), heading+"\n")
	if !found {
		t.Fatalf("%s has no heading %q", page, heading)
	}
	section, _, _ = strings.Cut(section, "\n## ")
	for _, block := range shellBlock.FindAllStringSubmatch(section, -1) {
		commands += block[1]
	}
	return commands
}

// quickStart is the README's, with the varve that is on PATH in place of the checkout's.
func quickStart(t *testing.T) string {
	var server, clients string
	installed := strings.NewReplacer("make run", "varve standalone", "./bin/varve", "varve", "bin/varve", "varve")
	for line := range strings.Lines(installed.Replace(commandsUnder(t, "README.md", "# Varve"))) {
		line, _, _ = strings.Cut(line, " #")
		if line = strings.TrimRight(line, " &\n"); strings.HasPrefix(line, "varve standalone") {
			server = line
		} else if strings.Contains(line, "varve ") && !strings.HasPrefix(line, "git ") && !strings.HasPrefix(line, "cd ") {
			clients += line + "\n"
		}
	}
	if server == "" || clients == "" {
		t.Fatalf("the README's first section starts the server with %q, and then runs %q", server, clients)
	}
	return server + ` >&2 &
until varve ready >&2; do kill -0 $!; sleep 0.05; done
` + clients + `kill $!
wait $!
`
}

// runQuickStart first runs the commands that put varve on PATH.
func runQuickStart(t *testing.T, home, install string, environment ...string) {
	t.Helper()
	printed := asUser(t, home, "{\n"+install+"\n} >&2\n"+quickStart(t), environment...)
	if !strings.Contains("\n"+printed, "\nhello\n") {
		t.Errorf("the quick start printed %q", printed)
	}
}
