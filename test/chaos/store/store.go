// Package store is an S3 server in the harness's own process, which can be made to misbehave.
package store

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

const (
	bucket, prefix       = "history", "chaos/"
	accessKey, secretKey = "varve-chaos", "varve-chaos-secret"
	region               = "us-east-1"
)

// Store has one bucket, in memory.
type Store struct {
	// Endpoint is where the faults apply.
	Endpoint string

	server *http.Server
	// backDoor is on loopback, and has no faults.
	backDoor *httptest.Server
	observer *minio.Core

	mu     sync.Mutex
	faults []*Fault
}

// Start serves at host:port.
func Start(address string) (*Store, error) {
	backend := s3mem.New()
	if err := backend.CreateBucket(bucket); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	sound := gofakes3.New(backend).Server()
	s := &Store{Endpoint: "http://" + listener.Addr().String(), backDoor: httptest.NewServer(sound)}
	s.server = &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.withFaults(sound).ServeHTTP(w, r) })}
	go func() { _ = s.server.Serve(listener) }() // It ends at Close.
	s.observer, err = minio.NewCore(s.backDoor.Listener.Addr().String(), &minio.Options{Creds: credentials.NewStaticV4(accessKey, secretKey, ""), Region: region})
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Close does not wait for the requests that a fault holds.
func (s *Store) Close() error {
	s.backDoor.Close()
	return s.server.Close()
}

// BrokerFlags point a broker at the store.
func (s *Store) BrokerFlags() []string {
	return []string{"--offload-url", "s3://" + bucket + "/" + strings.TrimSuffix(prefix, "/"), "--offload-endpoint", s.Endpoint}
}

// BrokerEnvironment has the static credentials.
func (s *Store) BrokerEnvironment() []string {
	return []string{"AWS_ACCESS_KEY_ID=" + accessKey, "AWS_SECRET_ACCESS_KEY=" + secretKey, "AWS_REGION=" + region}
}

// Objects lists the whole bucket, by the keys that a broker knows them by.
func (s *Store) Objects(ctx context.Context) (keys []string, err error) {
	for object := range s.observer.ListObjectsIter(ctx, bucket, minio.ListObjectsOptions{Recursive: true}) {
		if object.Err != nil {
			return nil, object.Err
		}
		keys = append(keys, strings.TrimPrefix(object.Key, prefix))
	}
	slices.Sort(keys)
	return keys, ctx.Err() // A listing that is cancelled ends as if it were whole.
}

// Unfinished lists the keys of multipart uploads.
func (s *Store) Unfinished(ctx context.Context) (keys []string, err error) {
	listed, err := s.observer.ListMultipartUploads(ctx, bucket, "", "", "", "", 1000)
	if minio.ToErrorResponse(err).Code == minio.NoSuchUpload {
		return nil, nil // This server's answer for a bucket that has never had one.
	}
	for _, upload := range listed.Uploads {
		keys = append(keys, strings.TrimPrefix(upload.Key, prefix))
	}
	return keys, err
}
