// Package child runs a server in a process that does not outlive the benchmark.
package child

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/varve-io/varve/bench/internal/host"
)

const stopTimeout = 20 * time.Second

// Process is a running server.
type Process struct {
	command *exec.Cmd
	output  *os.File
	lines   *bufio.Scanner
	// alive ends when the process has, with the reason as its cause.
	alive context.Context
	log   tail
}

// Start runs a program, and kills it when ctx ends.
func Start(ctx context.Context, program string, args ...string) (*Process, error) {
	return StartLogged(ctx, io.Discard, program, args...)
}

// StartLogged is Start with the program's standard error copied to log.
func StartLogged(ctx context.Context, log io.Writer, program string, args ...string) (*Process, error) {
	return start(ctx, log, nil, program, args)
}

// StartWith is Start with more variables, each as NAME=value.
func StartWith(ctx context.Context, variables []string, program string, args ...string) (*Process, error) {
	return start(ctx, io.Discard, variables, program, args)
}

// Run is for a command that ends by itself and prints little. It fails unless that succeeds.
func Run(ctx context.Context, program string, args ...string) error {
	command := exec.CommandContext(ctx, program, args...)
	command.Env, command.SysProcAttr = slices.DeleteFunc(os.Environ(), changesDefaults), host.DieWithParent()
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w; its output:\n%s", command, err, output)
	}
	return nil
}

func start(ctx context.Context, log io.Writer, variables []string, program string, args []string) (*Process, error) {
	output, childOutput, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = childOutput.Close() }()

	p := &Process{command: exec.CommandContext(ctx, program, args...), output: output, lines: bufio.NewScanner(output)}
	p.command.Stdout, p.command.Stderr = childOutput, io.MultiWriter(&p.log, log)
	p.command.Env = append(slices.DeleteFunc(os.Environ(), changesDefaults), variables...)
	p.command.SysProcAttr = host.DieWithParent()
	p.command.WaitDelay = time.Second
	if err := p.command.Start(); err != nil {
		return nil, errors.Join(err, output.Close())
	}
	alive, exited := context.WithCancelCause(context.Background())
	p.alive = alive
	go func() {
		_ = p.command.Wait() // ProcessState says the same.
		exited(fmt.Errorf("the server ended (%v); its last output:\n%s", p.command.ProcessState, p.log))
	}()
	return p, nil
}

func changesDefaults(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	family, _, _ := strings.Cut(name, "_")
	return slices.Contains([]string{"VARVE", "AWS", "MINIO", "RABBITMQ", "ERL", "GOGC", "GOMEMLIMIT"}, family)
}

// PIDs has the one process's id.
func (p *Process) PIDs() []int { return []int{p.command.Process.Pid} }

// AwaitURL reads standard output up to the next URL of a scheme.
func (p *Process) AwaitURL(scheme string) (string, error) {
	for p.lines.Scan() {
		for word := range strings.FieldsSeq(p.lines.Text()) {
			if strings.HasPrefix(word, scheme+"://") {
				return word, nil
			}
		}
	}
	p.Kill()
	return "", fmt.Errorf("no %s address was announced: %w", scheme, context.Cause(p.alive))
}

// AwaitLabelled reads standard output up to the next line of a label and one word, and returns the word.
func (p *Process) AwaitLabelled(label string) (string, error) {
	for p.lines.Scan() {
		if words := strings.Fields(p.lines.Text()); len(words) == 2 && words[0] == label {
			return words[1], nil
		}
	}
	p.Kill()
	return "", fmt.Errorf("nothing was announced for %s: %w", label, context.Cause(p.alive))
}

// AwaitLine reads standard output up to the next line that contains text.
func (p *Process) AwaitLine(text string) error {
	for p.lines.Scan() {
		if strings.Contains(p.lines.Text(), text) {
			return nil
		}
	}
	p.Kill()
	return fmt.Errorf("%q was not announced: %w", text, context.Cause(p.alive))
}

// OnExit calls report once the process has ended, unless stop is called first.
func (p *Process) OnExit(report func(reason error)) (stop func() bool) {
	return context.AfterFunc(p.alive, func() { report(context.Cause(p.alive)) })
}

// Signal does not wait for the signal's effect.
func (p *Process) Signal(signal syscall.Signal) error { return p.command.Process.Signal(signal) }

// WhileAlive derives a context that also ends when the process does.
func (p *Process) WhileAlive(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := p.OnExit(cancel)
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// Stop asks for a clean exit, and reports anything else.
func (p *Process) Stop() error {
	defer p.Kill()
	_ = p.command.Process.Signal(syscall.SIGTERM) // If it has ended, its status tells how.
	select {
	case <-p.alive.Done():
	case <-time.After(stopTimeout):
		return fmt.Errorf("the server did not stop within %v", stopTimeout)
	}
	if state := p.command.ProcessState; state == nil || !state.Success() {
		return context.Cause(p.alive)
	}
	return nil
}

// Kill returns once the process is gone.
func (p *Process) Kill() {
	_ = p.command.Process.Kill()
	<-p.alive.Done()
	_ = p.output.Close()
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(data []byte) (int, error) {
	const keptBytes = 4 << 10
	*t = append(*t, data...)
	*t = (*t)[max(0, len(*t)-keptBytes):]
	return len(data), nil
}
