package main

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestContainerUsersAreFoundThroughHelpers(t *testing.T) {
	dir := t.TempDir()
	for name, source := range map[string]string{
		"a_test.go": `package p
			import tc "github.com/testcontainers/testcontainers-go"
			func start() { tc.GenericContainer() }
			func TestDirect() { tc.GenericContainer() }
			func TestBeside() { println() }`,
		"b_test.go": `package p
			func setUp() { start() }
			func TestIndirect() { defer setUp() }
			func TestSameName() { tc.Run() }`,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(source), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	users, err := containerUsers(dir)
	got, want := slices.Sorted(maps.Keys(users)), []string{"TestDirect", "TestIndirect", "setUp", "start"}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}
