package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
)

const clientModule = "github.com/apache/pulsar-client-go"

// packages are those of the client that have a test which needs a broker.
var packages = []string{"./pulsar", "./pulsaradmin/pkg/admin"}

// test is one of the client's top-level test functions.
type test struct {
	// Name is the package's name, a dot, and Function.
	Name, Function string
	// Binary must run in Dir, because tests find their certificates by relative paths.
	Binary, Dir string
	// Module is the root of the copy of the client.
	Module           string
	StartsContainers bool
}

// buildSuite builds with the client's own go.mod, in the module cache, whose fixed path lets Go reuse
// the last build. The tests run in a copy, since some write into their directory.
func buildSuite(ctx context.Context, repository, scratch string) (version string, tests []test, err error) {
	description, err := goCommand(ctx, repository, "mod", "download", "-json", clientModule)
	if err != nil {
		return "", nil, err
	}
	var module struct{ Dir, Version string }
	if err := json.Unmarshal(description, &module); err != nil {
		return "", nil, err
	}
	source := filepath.Join(scratch, "client")
	if err := os.CopyFS(source, os.DirFS(module.Dir)); err != nil {
		return "", nil, err
	}
	build := []string{"test", "-c", "-vet=off", "-ldflags=-s -w", "-o", scratch + string(filepath.Separator)}
	if _, err := goCommand(ctx, module.Dir, append(build, packages...)...); err != nil {
		return "", nil, err
	}
	for _, p := range packages {
		found, err := listTests(ctx, path.Base(p), filepath.Join(scratch, path.Base(p)+".test"), filepath.Join(source, p))
		if err != nil {
			return "", nil, err
		}
		for _, t := range found {
			t.Module = source
			tests = append(tests, t)
		}
	}
	return module.Version, tests, nil
}

func listTests(ctx context.Context, packageName, binary, dir string) (tests []test, err error) {
	functions, err := outputOf(exec.CommandContext(ctx, binary, "-test.list", "^Test"), dir)
	if err != nil {
		return nil, err
	}
	startsContainers, err := containerUsers(dir)
	if err != nil {
		return nil, err
	}
	for function := range strings.FieldsSeq(string(functions)) {
		tests = append(tests, test{Name: packageName + "." + function, Function: function, Binary: binary, Dir: dir, StartsContainers: startsContainers[function]})
	}
	return tests, nil
}

func goCommand(ctx context.Context, dir string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	return outputOf(cmd, dir)
}

func outputOf(cmd *exec.Cmd, dir string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stderr = dir, &stderr
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%v: %w\n%s%s", cmd, err, output, &stderr)
	}
	return output, nil
}
