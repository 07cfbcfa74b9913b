package e2e

import (
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/cli/contexts"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/s3test"
)

const (
	processLifetime = 10 * time.Minute
	anyPort         = "127.0.0.1:0"
)

var (
	varvePath    string
	raceDetector = flag.Bool("race-server", false, "build the server with the race detector")
)

func TestMain(m *testing.M) {
	flag.Parse()
	dir, err := os.MkdirTemp("", "varve-e2e")
	if err != nil {
		panic(err)
	}
	varvePath = filepath.Join(dir, "varve")
	build := exec.Command("go", "build", "-race="+strconv.FormatBool(*raceDetector), "-o", varvePath, "../../cmd/varve")
	build.Stderr = os.Stderr
	code := 1
	if build.Run() == nil {
		// Every child has this, the shells too, so none sees the contexts of whoever runs the tests.
		if err := os.Setenv(contexts.PathVariable, filepath.Join(dir, "no-contexts.yaml")); err != nil {
			panic(err)
		}
		code = m.Run()
	}
	s3test.Stop()
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

var parallel sync.Map

// inParallel is t.Parallel, for a test that may have called it this way before.
func inParallel(t *testing.T) {
	if _, called := parallel.LoadOrStore(t, nil); !called {
		t.Parallel()
	}
}

var lastPort atomic.Int32

// freeAddress is below the range that the kernel hands out, so no outgoing connection
// can take it while its server restarts.
func freeAddress(t *testing.T) string {
	for range 1000 {
		address := fmt.Sprint("127.0.0.1:", 12000+(os.Getpid()*400+int(lastPort.Add(1)))%20000)
		if listener, err := net.Listen("tcp", address); err == nil {
			testkit.Must(t, listener.Close())
			return address
		}
	}
	t.Fatal("no port is free")
	return ""
}

var whole = flag.Bool("whole", false, "run the long form of the tests that have one")

func scaled(short, long int) int {
	if *whole {
		return long
	}
	return short
}
