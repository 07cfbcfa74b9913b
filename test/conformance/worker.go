package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// workerArgument makes this program read a job from its input, and write the result to its output.
const workerArgument = "run-one-in-namespace"

// runInNamespace runs a job in a process whose network has only loopback. With no job,
// it shows whether the system allows that.
func runInNamespace(ctx context.Context, j *job) (r result, err error) {
	self, err := os.Executable()
	if err != nil {
		return r, err
	}
	input, err := json.Marshal(j)
	if err != nil {
		return r, err
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, self, workerArgument)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &stderr
	if cmd.SysProcAttr, err = inNewNamespace(); err != nil {
		return r, err
	}
	output, err := cmd.Output()
	if err != nil {
		return r, fmt.Errorf("%w %s", err, strings.TrimSpace(stderr.String()))
	}
	err = json.Unmarshal(output, &r)
	return r, err
}

func serveAsWorker(ctx context.Context) (err error) {
	var j *job
	if err := json.NewDecoder(os.Stdin).Decode(&j); err != nil {
		return err
	}
	if err := raiseLoopback(); err != nil {
		return fmt.Errorf("cannot bring up loopback: %w", err)
	}
	var r result
	if j != nil {
		if r, err = j.run(ctx); err != nil {
			return err
		}
	}
	return json.NewEncoder(os.Stdout).Encode(r)
}
