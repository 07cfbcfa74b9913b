// Package sandbox runs the product's image on a Docker network of a test's own, with names that the test controls.
// It needs root, and a daemon on this machine, such as the one of .ci/with-docker.
package sandbox

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/testkit"
)

// Image is what `make image` built.
var Image = flag.String("image", "varve:dev", "the product's `image`")

// Output runs a command with an input, and returns its standard output.
func Output(input string, command ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*testkit.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%q: %w\n%s%s", command, err, output, exit.Stderr)
	}
	return strings.TrimSpace(string(output)), err
}

// Run is Output for a command that must succeed.
func Run(t testing.TB, command ...string) string {
	t.Helper()
	output, err := Output("", command...)
	testkit.Must(t, err)
	return output
}

// Container is one that has been started.
type Container struct {
	t        testing.TB
	name, ID string
}

// Start takes options of `docker run`. The container is removed with the test, and shows its log if that fails.
func Start(t testing.TB, name string, options, command []string) *Container {
	t.Helper()
	run := slices.Concat([]string{"docker", "run", "--detach", "--pull=never", "--entrypoint", command[0]}, options, []string{*Image}, command[1:])
	c := &Container{t, name, Run(t, run...)}
	t.Cleanup(func() {
		if t.Failed() {
			log, _ := exec.Command("docker", "logs", "--tail=25", c.ID).CombinedOutput() // It may be an error's text.
			t.Logf("%s:\n%s", name, log)
		}
		Run(t, "docker", "rm", "--force", c.ID)
	})
	return c
}

// Exec runs a command in it.
func (c *Container) Exec(input string, command ...string) (string, error) {
	return Output(input, append([]string{"docker", "exec", "--interactive", c.ID}, command...)...)
}

// Wait fails the test unless it exits with 0.
func (c *Container) Wait() {
	c.t.Helper()
	if code := Run(c.t, "docker", "wait", c.ID); code != "0" {
		c.t.Fatalf("%s exited with %s", c.name, code)
	}
}

// Stop fails the test unless SIGTERM ends it cleanly, in time.
func (c *Container) Stop(grace time.Duration) {
	c.t.Helper()
	Run(c.t, "docker", "stop", "-t", fmt.Sprint(int(grace.Seconds())), c.ID)
	c.Wait()
}

// Together runs the steps at once, and ends the test if any fails.
func Together(t testing.TB, steps ...func()) {
	t.Helper()
	done := make(chan struct{})
	for _, step := range steps {
		go func() {
			defer func() { done <- struct{}{} }()
			step()
		}()
	}
	for range steps {
		<-done
	}
	if t.Failed() {
		t.FailNow()
	}
}
