package e2e

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/varve-io/varve/internal/testkit"
)

// onTerminal returns what a command shows there.
func (s *server) onTerminal(line string) string {
	s.t.Helper()
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	testkit.Must(s.t, err)
	defer func() { _ = screen.Close() }()
	testkit.Must(s.t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	testkit.Must(s.t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	testkit.Must(s.t, err)
	cmd := s.cliCommand(strings.Fields(line)...)
	cmd.Stdout = terminal
	testkit.Must(s.t, cmd.Start())
	testkit.Must(s.t, terminal.Close())
	shown, _ := io.ReadAll(screen) // It ends with an error once the other side has closed.
	_ = cmd.Wait()
	return strings.ReplaceAll(string(shown), "\r\n", "\n")
}

func TestMessagesCannotSteerATerminal(t *testing.T) {
	const hostile = "\x1b]0;title\a\u009b2J\r\u202eend"
	s, place := startOffloading(t)
	s.cliLine("subscription create t s")
	s.cli(hostile+"\n", "produce", "t", "--key", hostile, "--property", hostile+"="+hostile)
	s.offloadAll("t")
	wantText(t, s.everything("t"), hostile+"\n")
	for _, line := range []string{"consume t --from earliest -e", "topic peek t", "subscription peek t s", "topic find t", "offload export t " + strings.Join(storeFlags(place), " ")} {
		for _, format := range []string{" -o text", " -o json"} {
			if shown := s.onTerminal(line + format); strings.ContainsAny(shown, "\x1b\a\u009b\r\u202e") || !strings.Contains(shown, `\u009b2J\r\u202eend`) {
				t.Errorf("%s shows %q", line+format, shown)
			}
		}
	}
	wantText(t, s.onTerminal("backup -"), "")
}
