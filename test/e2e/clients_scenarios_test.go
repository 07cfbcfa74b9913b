//go:build clients

package e2e

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
)

var (
	javaClassPath  = flag.String("java-class-path", "", "the Java client's jars, and the compiled scenarios")
	pythonPackages = flag.String("python-packages", "", "the directory of the Python client")
	scenarios      = flag.String("scenarios", ".", "a pattern for the scenarios to run")
)

var smallJVM = []string{"-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "--add-opens", "java.base/sun.net=ALL-UNNAMED"}

func TestClientsJava(t *testing.T) {
	runScenarios(t, "java", append(smallJVM, "-cp", *javaClassPath, "Main")...)
}

func TestClientsPython(t *testing.T) {
	runScenarios(t, "env", "PYTHONPATH="+*pythonPackages, "python3", "-B", filepath.Join("testdata", "clients", "python", "main.py"))
}

// runScenarios runs a program that takes the pattern as its last argument, and prints lines of fields with tabs between:
//
//	result NAME SECONDS PROBLEM   becomes a subtest, which fails unless PROBLEM is empty; it has \n for a line break
//	ask WHAT [TOPIC]              is answered with one line on its input; see stage.answer
func runScenarios(t *testing.T, program string, args ...string) {
	inParallel(t)
	ctx, cancel := context.WithTimeout(t.Context(), processLifetime)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, append(args, *scenarios)...)
	cmd.Stderr = testkit.NewLog(t)
	input, err := cmd.StdinPipe()
	testkit.Must(t, err)
	output, err := cmd.StdoutPipe()
	testkit.Must(t, err)
	testkit.Must(t, cmd.Start())

	s, results := newStage(t), 0
	lines := bufio.NewScanner(output)
	lines.Buffer(nil, 1<<20)
	for lines.Scan() {
		switch fields := strings.SplitN(lines.Text(), "\t", 4); fields[0] {
		case "ask":
			_, err := fmt.Fprintln(input, strings.Join(s.answer(fields[1], fields[2:]), "\t"))
			testkit.Must(t, err)
		case "result":
			results++
			t.Run(fields[1], func(t *testing.T) {
				t.Logf("took %s s", fields[2])
				if fields[3] != "" {
					t.Error(strings.ReplaceAll(fields[3], `\n`, "\n"))
				}
			})
		default:
			t.Log(lines.Text())
		}
	}
	testkit.Must(t, lines.Err())
	testkit.Must(t, cmd.Wait())
	if results == 0 {
		t.Fatalf("no scenario matches %q", *scenarios)
	}
}

// stage has the servers of one program. Each starts when a scenario first asks for it.
type stage struct {
	t          *testing.T
	standalone func() *server
	secured    func() *securedServer
	cluster    func() *cluster
}

func newStage(t *testing.T) *stage {
	// Short ledgers, so that most scenarios cross from one to the next.
	shortLedgers := []string{"--ledger-max-entries", "40"}
	s := &stage{t: t}
	s.standalone = once(func() *server { return startAnother(t, shortLedgers...) })
	s.secured = once(func() *securedServer { return startAnotherSecured(t) })
	s.cluster = once(func() *cluster { return startAnotherCluster(t, 1, shortLedgers...) })
	return s
}

// once is not sync.OnceValue, which would turn a test's failure into a panic.
func once[T any](start func() T) func() T {
	var (
		started sync.Once
		value   T
	)
	return func() T {
		started.Do(func() { value = start() })
		return value
	}
}

func (s *stage) answer(what string, args []string) []string {
	switch what {
	case "standalone":
		return []string{s.standalone().url(), "http://" + s.standalone().http}
	case "secured":
		return []string{s.secured().url(), "https://" + s.secured().http, s.secured().keys.memberCA}
	case "token": // Takes the arguments of `varve token create`.
		return []string{s.secured().keys.token(args[0], args[1:]...)}
	case "certificate":
		pair := s.secured().keys.issue("client", args[0])
		return []string{pair.cert, pair.key}
	case "cluster":
		first, second := s.cluster().brokers[0], s.cluster().brokers[1]
		return []string{first.url() + "," + second.pulsar, "http://" + first.http + "," + second.http}
	case "kill": // Kills the owner of a topic of public/default, and starts it again once the topic has moved.
		owner, other := s.cluster().owner(args[0])
		owner.kill()
		testkit.Eventually(s.t, "the topic has moved", func() bool {
			_, reply := other.request("GET", "/lookup/v2/topic/persistent/public/default/"+args[0], "")
			return strings.Contains(reply, other.url())
		})
		owner.restart()
		return nil
	}
	s.t.Fatalf("a scenario asks for %q", what)
	return nil
}
