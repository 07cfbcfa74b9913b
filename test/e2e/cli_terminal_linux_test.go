package e2e

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/varve-io/varve/internal/testkit"
)

// startOnTerminal gives a command one as an output. Reading the screen ends with an error once the command has.
func startOnTerminal(t *testing.T, cmd *exec.Cmd, output *io.Writer) (screen *os.File) {
	t.Helper()
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	testkit.Must(t, err)
	t.Cleanup(func() { _ = screen.Close() })
	testkit.Must(t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	testkit.Must(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	testkit.Must(t, err)
	*output = terminal
	testkit.Must(t, errors.Join(cmd.Start(), terminal.Close()))
	return screen
}

func (s *server) onTerminal(line string) string {
	s.t.Helper()
	cmd := s.cliCommand(strings.Fields(line)...)
	shown, _ := io.ReadAll(startOnTerminal(s.t, cmd, &cmd.Stdout))
	_ = cmd.Wait()
	return strings.ReplaceAll(string(shown), "\r\n", "\n")
}

func TestLongWorkShowsOnATerminal(t *testing.T) {
	inParallel(t)
	address, _ := listenSilently(t)
	cmd, shown := command(t, "tenant", "delete", "acme", "--timeout", "1h", "--admin-url", address), &testkit.Log{}
	screen := startOnTerminal(t, cmd, &cmd.Stderr)
	go func() { _, _ = io.Copy(shown, screen) }()
	shown.Await(t, "Waiting for http://"+address)
	testkit.Must(t, cmd.Process.Signal(os.Interrupt))
	shown.Await(t, "\r\x1b[Kvarve: interrupt")
	testkit.WantError(t, cmd.Wait(), "130")
}

func TestMessagesCannotSteerATerminal(t *testing.T) {
	const hostile = "\x1b]0;title\a\u009b2J\r\u202eend"
	s, place := startOffloading(t)
	s.cliLine("subscription create t s")
	s.cli(hostile+"\n", "produce", "t", "--key", hostile, "--property", hostile+"="+hostile)
	s.offloadAll("t")
	wantText(t, s.decoded("t"), hostile+"\n")
	for _, line := range []string{"consume t --from earliest -e", "topic peek t", "subscription peek t s", "topic find t", "offload export t " + strings.Join(storeFlags(place), " ")} {
		for _, format := range []string{" -o text", " -o json"} {
			if shown := s.onTerminal(line + format); strings.ContainsAny(shown, "\x1b\a\u009b\r\u202e") || !strings.Contains(shown, `\u009b2J\r\u202eend`) {
				t.Errorf("%s shows %q", line+format, shown)
			}
		}
	}
	wantText(t, s.onTerminal("backup -"), "")
}
