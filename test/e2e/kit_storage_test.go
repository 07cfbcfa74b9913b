package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/s3test"
)

func storeFlags(place *s3test.Place) []string {
	return []string{"--offload-url", place.URL(), "--offload-endpoint", place.Endpoint}
}

func startOffloading(t *testing.T, flags ...string) (*server, *s3test.Place) {
	place := s3test.New(t)
	return startServer(t, slices.Concat(storeFlags(place), []string{"--offload-lag", "0", "--sweep-every", "100ms"}, flags)...), place
}

// offloadAll returns once the bookies have none of the topic.
func (s *server) offloadAll(topic string) {
	s.t.Helper()
	s.succeed("topic", "offload", topic)
	testkit.Eventually(s.t, "the bookies have none of it", func() bool { return strings.Contains(s.cli("", "topic", "stats", topic), "offloaded, 0 B on bookies") })
}

func segmentsIn(t *testing.T, bookieDir string) []string {
	paths, err := filepath.Glob(filepath.Join(bookieDir, "log", "*.seg"))
	testkit.Must(t, err)
	return paths
}

// rot flips a bit in each place where a bookie's log has some text, and returns the last file.
func rot(t *testing.T, bookieDir, text string) (damaged string) {
	t.Helper()
	for _, path := range segmentsIn(t, bookieDir) {
		data, err := os.ReadFile(path)
		testkit.Must(t, err)
		for at := bytes.Index(data, []byte(text)); at >= 0; at = bytes.Index(data, []byte(text)) {
			data[at] ^= 1
			file, err := os.OpenFile(path, os.O_WRONLY, 0)
			testkit.Must(t, err)
			_, err = file.WriteAt(data[at:at+1], int64(at))
			testkit.Must(t, err)
			testkit.Must(t, file.Close())
			damaged = path
		}
	}
	if damaged == "" {
		t.Fatalf("the log does not have %q", text)
	}
	return damaged
}

// truncateLog halves the last segment.
func truncateLog(t *testing.T, bookieDir string) {
	paths := segmentsIn(t, bookieDir)
	info, err := os.Stat(paths[len(paths)-1])
	testkit.Must(t, err)
	testkit.Must(t, os.Truncate(paths[len(paths)-1], info.Size()/2))
}

type repairReport struct {
	Ledgers, UnderReplicated int
	Bookies                  []repairedBookie
	Losses                   []struct{ Topic string }
}

type repairedBookie struct {
	Address   string
	Answers   bool
	Ledgers   int
	HeldBytes int64
	Waiting   string
}

func (r repairReport) of(b *bookieProcess) repairedBookie {
	if i := slices.IndexFunc(r.Bookies, func(listed repairedBookie) bool { return listed.Address == b.address }); i >= 0 {
		return r.Bookies[i]
	}
	return repairedBookie{}
}

func (s *server) repairReport() (report repairReport) {
	s.t.Helper()
	s.getJSON("/varve/repair", &report)
	return report
}

func (s *server) awaitRepair(what string, holds func(repairReport) bool) {
	s.t.Helper()
	testkit.Eventually(s.t, what, func() bool { return holds(s.repairReport()) })
}

func (s *server) awaitFullStrength(bookies int) {
	s.t.Helper()
	s.awaitRepair("every ledger is at full strength", func(r repairReport) bool {
		return r.UnderReplicated+len(r.Losses) == 0 && len(r.Bookies) == bookies
	})
}
