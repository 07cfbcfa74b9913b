package s3test

import (
	"context"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/varve-io/varve/internal/testkit"
)

const serverLifetime = 20 * time.Minute

// server is shared by all the tests of a process, since a real one takes seconds to start.
type server struct {
	address string
	client  *minio.Core
}

var (
	program = os.Getenv("TEST_S3")
	stop    = func() {}
	shared  = sync.OnceValues(start)
)

// IsReal reports whether the server is one that checks credentials.
func IsReal() bool { return program != "" }

// Stop ends the server, if a test has started it.
func Stop() { stop() }

func start() (s *server, err error) {
	s, output := &server{}, &testkit.Log{}
	if !IsReal() {
		fake := httptest.NewServer(gofakes3.New(s3mem.New()).Server())
		s.address, stop = fake.Listener.Addr().String(), fake.Close
	} else if s.address, err = launch(output); err != nil {
		return nil, err
	}
	if s.client, err = minio.NewCore(s.address, &minio.Options{Creds: credentials.NewStaticV4(AccessKey, SecretKey, ""), MaxRetries: 1}); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), testkit.Patience)
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		_ = s.client.MakeBucket(ctx, Bucket, minio.MakeBucketOptions{}) // An earlier attempt may have made it.
		// SeaweedFS can take one object, and then none for fifteen seconds while it makes its volumes.
		for puts := 0; puts == 0 || puts < 10 && err == nil; puts++ {
			_, err = s.client.Client.PutObject(ctx, Bucket, "ready", strings.NewReader("ready"), 5, minio.PutObjectOptions{})
		}
		if err == nil {
			return s, nil
		}
	}
	return nil, fmt.Errorf("the S3 server is not ready: %w\n%s", err, output)
}

// launch keeps the server to loopback, with its update checks and telemetry off.
func launch(output *testkit.Log) (address string, err error) {
	dir, err := os.MkdirTemp("", "varve-s3")
	if err != nil {
		return "", err
	}
	ports, err := freePorts(8)
	if err != nil {
		return "", err
	}
	address = "127.0.0.1:" + ports[0]
	args := []string{"server", "--quiet", "--address", address, dir}
	if filepath.Base(program) == "weed" {
		args = []string{"server", "-dir", dir, "-ip", "127.0.0.1", "-ip.bind", "127.0.0.1", "-master.telemetry=false", "-master.volumeSizeLimitMB", "256",
			"-volume.max", "64", "-master.raftHashicorp", "-s3", "-s3.port.iceberg", "0"}
		for i, flag := range []string{"s3.port", "s3.port.grpc", "master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc"} {
			args = append(args, "-"+flag, ports[i])
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), serverLifetime)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.Env = dir, output, output, []string{
		"HOME=" + dir, "MINIO_ROOT_USER=" + AccessKey, "MINIO_ROOT_PASSWORD=" + SecretKey, "MINIO_BROWSER=off", "MINIO_UPDATE=off",
		"AWS_ACCESS_KEY_ID=" + AccessKey, "AWS_SECRET_ACCESS_KEY=" + SecretKey,
	}
	stop = func() {
		cancel()
		_, _ = cmd.Wait(), os.RemoveAll(dir) // It was killed.
		for _, port := range ports {
			sockets, _ := filepath.Glob("/tmp/seaweedfs-*-" + port + ".sock") // It puts them there whatever it is told.
			for _, socket := range sockets {
				_ = os.Remove(socket)
			}
		}
	}
	return address, cmd.Start()
}

func freePorts(count int) (ports []string, err error) {
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer func() { _ = listener.Close() }()
		ports = append(ports, fmt.Sprint(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports, nil
}
