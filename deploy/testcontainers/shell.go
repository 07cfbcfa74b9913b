package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"mvdan.cc/sh/v3/interp"
	"mvdan.cc/sh/v3/syntax"
)

// stopPatience is longer than the 20 s that a server may take to stop.
const stopPatience = 30 * time.Second

// runShell interprets Bash's language in Go, so that the image builds with no other image and on any host.
func runShell(ctx context.Context, args []string) error {
	call, err := parseShellArguments(args)
	if err != nil {
		return err
	}
	program, err := syntax.NewParser().Parse(strings.NewReader(call.script), call.name)
	if err != nil {
		return err
	}
	shell, err := interp.New(interp.StdIO(os.Stdin, os.Stdout, os.Stderr), interp.Params(call.parameters...),
		interp.OpenHandler(openFileOrSocket), interp.ExecHandlers(execute))
	if err != nil {
		return err
	}
	if err = shell.Run(ctx, program); errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

type shellCall struct {
	script, name string
	// parameters are as the builtin set takes them.
	parameters []string
}

func parseShellArguments(args []string) (call shellCall, err error) {
	inline := false
	for ; len(args) > 0 && strings.HasPrefix(args[0], "-"); args = args[1:] {
		for _, option := range args[0][1:] {
			switch option {
			case 'c':
				inline = true
			case 'e', 'u', 'x':
				call.parameters = append(call.parameters, "-"+string(option))
			case 'l': // There is no profile to read.
			default:
				return call, fmt.Errorf("%q is not supported; the options are -c, -e, -l, -u and -x", args[0])
			}
		}
	}
	if len(args) == 0 {
		return call, errors.New("this shell is not interactive; give it -c COMMAND, or a file")
	}
	if inline {
		if call.script, call.name, args = args[0], "bash", args[1:]; len(args) > 0 {
			call.name, args = args[0], args[1:]
		}
	} else {
		script, err := os.ReadFile(args[0])
		if err != nil {
			return call, err
		}
		call.script, call.name, args = string(script), args[0], args[1:]
	}
	call.parameters = append(append(call.parameters, "--"), args...)
	return call, nil
}

// openFileOrSocket serves /dev/tcp/HOST/PORT, which is how Testcontainers waits for a port from inside.
func openFileOrSocket(ctx context.Context, path string, flag int, mode os.FileMode) (io.ReadWriteCloser, error) {
	address, isSocket := strings.CutPrefix(path, "/dev/tcp/")
	if !isSocket {
		return interp.DefaultOpenHandler()(ctx, path, flag, mode)
	}
	host, port, _ := strings.Cut(address, "/")
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(host, port))
	if err != nil {
		// Any other kind of error would end the script.
		return nil, &os.PathError{Op: "connect", Path: path, Err: err}
	}
	return socket, nil
}

// execute adds sleep, without which a loop that waits would spin, and passes a stop on to the command that is running.
func execute(interp.ExecHandlerFunc) interp.ExecHandlerFunc {
	return func(ctx context.Context, args []string) error {
		if args[0] != "sleep" {
			return interp.DefaultExecHandler(stopPatience)(ctx, args)
		}
		pause, err := parseSleep(strings.Join(args[1:], " "))
		if err != nil {
			_, _ = fmt.Fprintln(interp.HandlerCtx(ctx).Stderr, "sleep: give a number of seconds, or a time such as 5m")
			return interp.ExitStatus(1)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
			return nil
		}
	}
}

// parseSleep takes a number with no unit for seconds.
func parseSleep(text string) (time.Duration, error) {
	if strings.Trim(text, "0123456789.") == "" {
		text += "s"
	}
	return time.ParseDuration(text)
}
