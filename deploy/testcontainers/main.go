// Command testcontainers is each program that a test expects of Pulsar's image, chosen by the name
// that it is run under. docs/testcontainers.md describes the image.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"mvdan.cc/sh/v3/interp"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	program := filepath.Base(os.Args[0])
	err := run(ctx, program, os.Args[1:])
	stop()
	if status, passedOn := errors.AsType[interp.ExitStatus](err); passedOn {
		os.Exit(int(status))
	} else if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", program, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, program string, args []string) error {
	switch program {
	case "bash", "sh":
		return runShell(ctx, args)
	case "apply-config-from-env.py":
		return applyEnvironment(args, os.Environ())
	case "pulsar":
		return runStandalone(ctx, args)
	default:
		return errors.New("this image runs Varve, and has none of Pulsar's Java tools; use the admin API, or see `varve --help`")
	}
}
