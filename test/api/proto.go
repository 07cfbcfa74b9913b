package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
)

const (
	// Programs are generated from the public API, so its names and files count too.
	publicRules = `{"version": "v2", "breaking": {"use": ["FILE"]}}`
	// WIRE alone compares only what has kept its name, so it would let a renamed message change freely, or a call go.
	wireRules = `{"version": "v2", "breaking": {"use": ["WIRE",
		"PACKAGE_NO_DELETE", "PACKAGE_MESSAGE_NO_DELETE", "PACKAGE_ENUM_NO_DELETE", "PACKAGE_SERVICE_NO_DELETE", "RPC_NO_DELETE"]}}`

	publicProtos = "varve/v1"
	// foundBreaks is buf's exit code when it has something to say about the files.
	foundBreaks = 100
)

type protoGuard struct{ dir, baseline, buf string }

func (g protoGuard) record() error { return g.describe(g.baseline) }

func (g protoGuard) describe(path string) error {
	_, err := output(".", g.buf, "build", g.dir, "--exclude-source-info", "--output", path)
	return err
}

func (g protoGuard) breaks() (breaks []string, err error) {
	scratch, err := os.MkdirTemp("", "varve-api-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	current := filepath.Join(scratch, "current.binpb")
	if err := g.describe(current); err != nil {
		return nil, err
	}
	for _, part := range [][]string{{"--path", publicProtos, "--config", publicRules}, {"--exclude-path", publicProtos, "--config", wireRules}} {
		found, err := output(".", g.buf, append([]string{"breaking", current, "--against", g.baseline}, part...)...)
		if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == foundBreaks && found != "" {
			breaks = append(breaks, lines(found)...)
		} else if err != nil {
			return nil, err
		}
	}
	return breaks, nil
}
