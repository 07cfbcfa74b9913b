//go:build stack

package stack

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/testkit"
)

// commandLifetime allows for compiling the binary from nothing.
const commandLifetime = 5 * time.Minute

var portVariables = []string{
	"PULSAR_PORT", "HTTP_PORT", "GRPC_PORT", "BROKER1_HTTP_PORT", "BROKER2_HTTP_PORT",
	"EAST_PULSAR_PORT", "EAST_HTTP_PORT", "EAST_GRPC_PORT", "WEST_PULSAR_PORT", "WEST_HTTP_PORT", "WEST_GRPC_PORT",
}

// project is a stack with its own name, image and ports, so it leaves a developer's alone.
type project struct {
	t              *testing.T
	name, image    string
	composeCommand []string
	environment    []string
	published      map[string]string // Addresses on the host, by the variable that sets the port.
}

func newProject(t *testing.T) *project {
	p := &project{
		t: t, name: fmt.Sprint("varve-test-", time.Now().UnixMilli()), composeCommand: strings.Fields(os.Getenv("COMPOSE")),
		published: map[string]string{},
	}
	if len(p.composeCommand) == 0 {
		t.Fatal("COMPOSE is not set; run this with `make test-stack`")
	}
	p.image = p.name + ":dev"
	// MAKEFLAGS would carry the outer make's variables, which beat these.
	p.environment = append(os.Environ(), "MAKEFLAGS=", "COMPOSE_PROJECT_NAME="+p.name, "STACK_IMAGE="+p.image, "S3_IMAGE="+p.standIn(),
		"PROMETHEUS_IMAGE="+p.prometheusStandIn(), "PROMETHEUS_PORT=0", "IMAGE_CONTEXT="+t.TempDir())
	for _, variable := range portVariables {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		testkit.Must(t, err)
		defer func() { _ = listener.Close() }() // Held until all are chosen, so that they differ.
		p.published[variable] = listener.Addr().String()
		p.environment = append(p.environment, fmt.Sprint(variable, "=", listener.Addr().(*net.TCPAddr).Port))
	}
	t.Cleanup(p.remove)
	return p
}

func (p *project) remove() {
	if p.t.Failed() {
		p.t.Logf("the servers' logs:\n%s", p.compose("--profile", "geo", "--profile", "monitoring", "logs", "--no-color", "--tail", "40"))
	}
	// A clean stop would only be slower.
	p.compose("--profile", "client", "--profile", "geo", "--profile", "monitoring", "down", "--volumes", "--remove-orphans", "--timeout", "0")
	p.run("docker", "image", "rm", "--force", p.standIn(), p.prometheusStandIn(), p.image+"-makebucket", p.image+"-gateway", p.image)
}

func (p *project) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), commandLifetime)
	p.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = "../..", p.environment, time.Second
	return cmd
}

// run returns the output of a command that must succeed.
func (p *project) run(args ...string) string {
	p.t.Helper()
	var stderr strings.Builder
	cmd := p.command(args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		p.t.Fatalf("%s: %v\n%s%s", strings.Join(args, " "), err, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout))
}

func (p *project) composeArgs(args ...string) []string {
	return slices.Concat(p.composeCommand, []string{"-f", "deploy/compose.yaml"}, args)
}

func (p *project) compose(args ...string) string {
	p.t.Helper()
	return p.run(p.composeArgs(args...)...)
}

func (p *project) url() string { return "pulsar://" + p.published["PULSAR_PORT"] }

// owner returns the service that has the topic.
func (p *project) owner(topic string) string {
	p.t.Helper()
	request, err := http.NewRequestWithContext(testkit.Context(p.t), http.MethodGet, "http://"+p.published["HTTP_PORT"]+"/lookup/v2/topic/persistent/public/default/"+topic, nil)
	testkit.Must(p.t, err)
	response, err := http.DefaultClient.Do(request)
	testkit.Must(p.t, err)
	var found struct{ BrokerURL string }
	testkit.Must(p.t, errors.Join(json.NewDecoder(response.Body).Decode(&found), response.Body.Close()))
	service := strings.TrimSuffix(strings.TrimPrefix(found.BrokerURL, "pulsar://"), ":6650")
	if !strings.HasPrefix(service, "broker") {
		p.t.Fatalf("the lookup gives %s and %q", response.Status, found.BrokerURL)
	}
	return service
}

// containers has the id of each server, running or not, in any profile.
func (p *project) containers() []string {
	p.t.Helper()
	return strings.Fields(p.run("docker", "ps", "--all", "--quiet",
		"--filter", "label=com.docker.compose.project="+p.name, "--filter", "label=com.docker.compose.oneoff=False"))
}

func (p *project) healthy() string {
	p.t.Helper()
	return p.inspect(`{{$name := .Config.Hostname}}{{with index .State "Health"}}{{if eq .Status "healthy"}}{{$name}}{{end}}{{end}}`)
}

// inspect fills in a template for each server's container, and sorts the words that result.
func (p *project) inspect(template string) string {
	p.t.Helper()
	words := strings.Fields(p.run(append([]string{"docker", "inspect", "--format", template}, p.containers()...)...))
	slices.Sort(words)
	return strings.Join(words, " ")
}
