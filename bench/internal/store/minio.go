// Package store is an object store on loopback: a MinIO server, a proxy before it, and a plain client.
package store

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/varve-io/varve/bench/internal/child"
)

const (
	bucket, region       = "bench", "us-east-1"
	accessKey, secretKey = "bench-access", "bench-secret"

	startTimeout = 30 * time.Second
)

// Endpoint is the host and port of MinIO, or of a proxy before it.
type Endpoint string

func (e Endpoint) url() string { return "http://" + string(e) }

// VarveFlags have a server offload there, if it also has VarveVariables.
func (e Endpoint) VarveFlags() []string {
	return []string{"--offload-url", "s3://" + bucket + "/varve", "--offload-endpoint", e.url()}
}

// VarveVariables are the credentials and the region.
func VarveVariables() []string {
	return []string{"AWS_ACCESS_KEY_ID=" + accessKey, "AWS_SECRET_ACCESS_KEY=" + secretKey, "AWS_REGION=" + region}
}

// MinIO is a running server with one bucket.
type MinIO struct {
	*child.Process
	Endpoint Endpoint
}

var release = regexp.MustCompile(`version (\S+)`)

// Version names the binary's release.
func Version(ctx context.Context, binary string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	output, err := exec.CommandContext(ctx, binary, "--version").Output()
	if err != nil {
		return "", err
	}
	found := release.FindSubmatch(output)
	if found == nil {
		return "", errors.New("it tells no version")
	}
	return "MinIO " + string(found[1]), nil
}

// Start returns once the bucket is made. The server keeps all that it writes in dir, and is killed when ctx ends.
func Start(ctx context.Context, binary, dir string) (*MinIO, error) {
	// MinIO cannot be asked to choose a port.
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	address := listener.Addr().String()
	if err := listener.Close(); err != nil {
		return nil, err
	}
	variables := []string{"HOME=" + dir, "MINIO_ROOT_USER=" + accessKey, "MINIO_ROOT_PASSWORD=" + secretKey, "MINIO_BROWSER=off", "MINIO_UPDATE=off"}
	process, err := child.StartWith(ctx, variables, binary, "server", "--quiet", "--address", address, filepath.Join(dir, "objects"))
	if err != nil {
		return nil, err
	}
	server := &MinIO{process, Endpoint(address)}
	if err := server.makeBucket(ctx); err != nil {
		process.Kill()
		return nil, fmt.Errorf("starting MinIO: %w", err)
	}
	return server, nil
}

func (m *MinIO) makeBucket(ctx context.Context) error {
	ctx, stopWatching := m.WhileAlive(ctx)
	defer stopWatching()
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for !m.isReady(ctx) {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(10 * time.Millisecond):
		}
	}
	client, err := m.Endpoint.connect()
	if err != nil {
		return err
	}
	return client.MakeBucket(ctx, bucket, minio.MakeBucketOptions{})
}

func (m *MinIO) isReady(ctx context.Context) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, m.Endpoint.url()+"/minio/health/cluster", nil)
	if err != nil {
		return false
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}
