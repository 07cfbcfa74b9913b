package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"
)

// sharedContainer is a name that the tests in sharingTests give their container. They reuse one that has it.
const sharedContainer = "pulsar-test"

var sharingTests = []string{"pulsar.TestReconnectConsumer", "pulsar.TestReconnectedBrokerSendPermits"}

// labelledImage is the image under test with a label of this run's. Its containers inherit that, so those
// that tests leave behind can be removed without Testcontainers' reaper, which would have to be pulled.
type labelledImage struct {
	name, label string
	// shared is held by a test that uses sharedContainer.
	shared sync.Mutex
}

func labelImage(ctx context.Context, base string) (*labelledImage, error) {
	if found, err := docker(ctx, "", "ps", "--all", "--quiet", "--filter", "name=^"+sharedContainer+"$"); err != nil {
		return nil, err
	} else if len(found) > 0 {
		return nil, fmt.Errorf("some tests would use the container %s in place of %s; remove or rename it", sharedContainer, base)
	}
	// This fails for an image that is not here, which the build would try to pull.
	if _, err := docker(ctx, "", "image", "inspect", "--format", "{{.Id}}", "--", base); err != nil {
		return nil, err
	}
	run := strings.ToLower(rand.Text())
	image := &labelledImage{name: "varve-conformance:" + run, label: "varve-conformance=" + run}
	_, err := docker(ctx, "FROM "+base, "build", "--quiet", "--label", image.label, "--tag", image.name, "-")
	return image, err
}

// run gives the test a container of its own to start, and no server.
func (i *labelledImage) run(ctx context.Context, j *job) (result, error) {
	if slices.Contains(sharingTests, j.Test.Name) {
		i.shared.Lock()
		defer i.shared.Unlock()
	}
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "DOCKER_") || name == "HOME" || name == "XDG_RUNTIME_DIR" {
			j.Environment = append(j.Environment, pair)
		}
	}
	j.Environment = append(j.Environment, "PULSAR_IMAGE="+i.name, "TESTCONTAINERS_RYUK_DISABLED=true")
	return j.runTest(ctx)
}

// remove works after an interrupt too.
func (i *labelledImage) remove() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	left, err := docker(ctx, "", "ps", "--all", "--quiet", "--filter", "label="+i.label)
	if err == nil && len(left) > 0 {
		_, err = docker(ctx, "", append([]string{"rm", "--force"}, left...)...)
	}
	if err == nil {
		_, err = docker(ctx, "", "image", "rm", i.name)
	}
	return err
}

// docker returns the words of a command's output.
func docker(ctx context.Context, input string, args ...string) ([]string, error) {
	cmd := exec.CommandContext(ctx, "docker", args...)
	cmd.Stdin = strings.NewReader(input)
	output, err := outputOf(cmd, "")
	return strings.Fields(string(output)), err
}
