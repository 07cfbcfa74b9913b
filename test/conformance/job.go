package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

type outcome string

const (
	passed  outcome = "passed"
	failed  outcome = "failed"
	skipped outcome = "skipped"
)

type result struct {
	Outcome outcome
	// SelfContained means that the test ran to its end without dialling a broker.
	SelfContained bool
	ServerDied    bool
	Note          string
	Took          time.Duration
}

// job is one test to run. It needs the broker's ports to itself.
type job struct {
	Test                 test
	Varve, Scratch, Logs string
	Timeout              time.Duration
	Environment          []string
}

func (j *job) run(ctx context.Context) (result, error) {
	r, dialled, err := j.runWithoutServer(ctx)
	if err != nil || dialled == "" {
		return r, err
	}
	server, err := startServer(ctx, j)
	if err != nil {
		return r, err
	}
	r, err = j.runTest(ctx)
	if trouble := server.stop(); trouble != nil {
		r.Outcome, r.ServerDied, r.Note = failed, true, trouble.Error()
	}
	return r, err
}

// runWithoutServer finds out whether the test needs a broker, and stops it as soon as it dials one.
func (j *job) runWithoutServer(ctx context.Context) (r result, dialled string, err error) {
	wire, err := newTripwire(brokerAddresses)
	if err != nil {
		return r, "", err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	context.AfterFunc(wire.tripped, stop)
	r, testErr := j.runTest(ctx)
	if dialled, err = wire.remove(); err != nil || dialled != "" {
		return result{}, dialled, err
	}
	// One that skips itself at once has not shown what it needs, so it stays in the count.
	if r.Outcome != skipped {
		r.SelfContained, r.Note = true, "it dialled no broker"
	}
	return r, "", testErr
}

func (j *job) runTest(ctx context.Context) (result, error) {
	log, err := os.Create(filepath.Join(j.Logs, "test.log"))
	if err != nil {
		return result{}, err
	}
	// The test's own timeout comes first, because it prints where each goroutine is.
	ctx, cancel := context.WithTimeout(ctx, j.Timeout+10*time.Second)
	defer cancel()
	cmd := j.command(ctx, log, j.Test.Binary, "-test.v", "-test.run", "^"+j.Test.Function+"$", "-test.timeout", j.Timeout.String())
	cmd.Dir = j.Test.Dir
	began := time.Now()
	runErr := cmd.Run()
	if err := log.Close(); err != nil || cmd.ProcessState == nil {
		return result{}, errors.Join(runErr, err)
	}
	output, err := os.ReadFile(log.Name())
	r := judge(j.Test.Function, cmd.ProcessState.Success(), output)
	r.Took = time.Since(began)
	return r, err
}

// judge takes nothing for a pass but a clean exit with the test's own line.
func judge(function string, exitedCleanly bool, output []byte) result {
	says := func(verdict string) bool {
		return bytes.Contains(output, fmt.Appendf(nil, "--- %s: %s (", verdict, function))
	}
	switch {
	case exitedCleanly && says("PASS"):
		return result{Outcome: passed}
	case exitedCleanly && says("SKIP"):
		return result{Outcome: skipped, Note: "it skips itself"}
	case bytes.Contains(output, []byte("panic: test timed out")):
		return result{Outcome: failed, Note: "it timed out"}
	default:
		return result{Outcome: failed}
	}
}

// command leaves out the caller's environment, with its proxies and VARVE_ settings.
func (j *job) command(ctx context.Context, log *os.File, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append([]string{"HOME=" + j.Scratch, "TMPDIR=" + j.Scratch}, j.Environment...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, endsWithParent()
	return cmd
}
