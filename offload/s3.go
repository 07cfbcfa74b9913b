package offload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/varve-io/varve/internal/names"
)

const (
	accessKeyVariable = "AWS_ACCESS_KEY_ID"
	secretKeyVariable = "AWS_SECRET_ACCESS_KEY"
	amazon            = "https://s3.amazonaws.com"
)

// A request is given patience, and as long again as what it sends takes at slowestRate a second. minio-go has no deadline for a body.
const (
	patience    = 15 * time.Second
	slowestRate = 128 << 10
	attempts    = 3
)

// S3 is how to reach every bucket.
type S3 struct {
	Endpoint, Region                   string
	AccessKey, SecretKey, SessionToken string
	// InstanceRole asks the machine's metadata service for credentials, in place of those.
	InstanceRole bool
}

// FromEnvironment fills in what the usual variables say. An endpoint that is set stays.
func (s S3) FromEnvironment(variable func(string) string) S3 {
	s.Endpoint = cmp.Or(s.Endpoint, variable("AWS_ENDPOINT_URL_S3"), variable("AWS_ENDPOINT_URL"), amazon)
	s.Region = cmp.Or(variable("AWS_REGION"), variable("AWS_DEFAULT_REGION"))
	s.AccessKey, s.SecretKey, s.SessionToken = variable(accessKeyVariable), variable(secretKeyVariable), variable("AWS_SESSION_TOKEN")
	return s
}

// ParseEndpoint takes http:// or https:// and a host.
func ParseEndpoint(text string) (*url.URL, error) {
	if strings.Contains(text, "@") {
		return nil, fmt.Errorf("credentials go in %s and %s, never in a URL", accessKeyVariable, secretKeyVariable)
	}
	endpoint, err := url.Parse(strings.TrimSuffix(text, "/"))
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.Host == "" || endpoint.String() != endpoint.Scheme+"://"+endpoint.Host {
		return nil, fmt.Errorf("%s is not an endpoint; write http://HOST:PORT or https://HOST, with no path", names.Quote(text))
	}
	return endpoint, nil
}

func (s S3) connect() (*minio.Core, error) {
	endpoint, err := ParseEndpoint(s.Endpoint)
	if err != nil {
		return nil, err
	}
	secure, keys := endpoint.Scheme == "https", credentials.NewStaticV4(s.AccessKey, s.SecretKey, s.SessionToken)
	if s.InstanceRole {
		keys = credentials.NewIAM("")
	} else if s.AccessKey == "" || s.SecretKey == "" {
		return nil, fmt.Errorf("S3 needs %s and %s in the environment, or --offload-instance-role", accessKeyVariable, secretKeyVariable)
	}
	transport, err := minio.DefaultTransport(secure)
	if err != nil {
		return nil, err
	}
	transport.MaxIdleConnsPerHost, transport.ResponseHeaderTimeout = 64, 0
	return minio.NewCore(endpoint.Host, &minio.Options{Creds: keys, Secure: secure, Transport: transport, Region: s.Region, MaxRetries: attempts})
}

// bucket is a Store below a prefix.
type bucket struct {
	client *minio.Core
	name   string
	// prefix is empty, or ends with a slash.
	prefix string
	parts  *partBuffers
	pacer  *pacer
}

func newBucket(client *minio.Core, at Destination, parts *partBuffers, pacer *pacer) bucket {
	return bucket{client, at.Bucket, strings.TrimLeft(at.Path+"/", "/"), parts, pacer}
}

func timeFor(ctx context.Context, bytes int64) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, patience+time.Duration(bytes/slowestRate)*time.Second)
}

// explain tells the answers that a retry will not change from the others.
func (b bucket) explain(err error) error {
	answer, answered := errors.AsType[minio.ErrorResponse](err)
	endpoint := b.client.EndpointURL()
	if request, failed := errors.AsType[*url.Error](err); failed {
		err = request.Err // The rest is a long URL.
	}
	switch said := fmt.Sprintf("%s answers %d %.60q: %.200q", endpoint, answer.StatusCode, answer.Code, answer.Message); {
	case err == nil || errors.Is(err, context.Canceled):
		return err
	case !answered:
		return fmt.Errorf("no answer from %s: %w", endpoint, err)
	case answer.Code == minio.NoSuchKey:
		return ErrMissing
	case answer.Code == minio.NoSuchBucket:
		return fmt.Errorf("%w: %s has no bucket %s; create it, or check the endpoint", ErrRefused, endpoint, b.name)
	case answer.StatusCode == http.StatusForbidden || answer.StatusCode == http.StatusUnauthorized:
		return fmt.Errorf("%w: check the access key, its secret and its rights to bucket %s: %s", ErrRefused, b.name, said)
	case answer.StatusCode >= http.StatusInternalServerError || answer.StatusCode == http.StatusTooManyRequests ||
		answer.StatusCode == http.StatusRequestTimeout || answer.Code == "RequestTimeout":
		return errors.New(said)
	default:
		return fmt.Errorf("%w: check the endpoint and the region: %s", ErrRefused, said)
	}
}

func (b bucket) Read(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	var options minio.GetObjectOptions
	options.Set("Range", fmt.Sprintf("bytes=%d-%d", offset, offset+length-1))
	ctx, cancel := context.WithCancel(ctx)
	silence := time.AfterFunc(patience, cancel)
	body, info, _, err := b.client.GetObject(ctx, b.name, b.prefix+key, options)
	switch {
	case !silence.Stop() && err != nil:
		err = b.explain(context.DeadlineExceeded)
	case minio.ToErrorResponse(err).StatusCode == http.StatusRequestedRangeNotSatisfiable:
		err = errTooShort(offset, length)
	case err != nil:
		err = b.explain(err)
	case info.Size >= 0 && info.Size != length:
		err, _ = errTooShort(offset, length), body.Close()
	default:
		return readCloser{watchedBody{body, silence, b}, func() error {
			defer cancel()
			return body.Close()
		}}, nil
	}
	cancel()
	return nil, err
}

// watchedBody times only the waits for the server, and not those of whoever reads it.
type watchedBody struct {
	io.Reader
	silence *time.Timer
	from    bucket
}

func (w watchedBody) Read(data []byte) (int, error) {
	w.silence.Reset(patience)
	n, err := w.Reader.Read(data)
	if !w.silence.Stop() && err != nil {
		err = w.from.explain(context.DeadlineExceeded)
	}
	return n, err
}

func (b bucket) Size(ctx context.Context, key string) (int64, error) {
	ctx, cancel := timeFor(ctx, 0)
	defer cancel()
	info, err := b.client.StatObject(ctx, b.name, b.prefix+key, minio.StatObjectOptions{})
	return info.Size, b.explain(err)
}

func (b bucket) Remove(ctx context.Context, key string) error {
	// In this order, an upload cannot be completed between the two.
	if err := b.abortUploads(ctx, key); err != nil {
		return err
	}
	ctx, cancel := timeFor(ctx, 0)
	defer cancel()
	if err := b.explain(b.client.RemoveObject(ctx, b.name, b.prefix+key, minio.RemoveObjectOptions{})); !errors.Is(err, ErrMissing) {
		return err
	}
	return nil
}

// abortUploads takes only those of exactly this key.
func (b bucket) abortUploads(ctx context.Context, key string) error {
	ctx, cancel := timeFor(ctx, 0)
	defer cancel()
	if err := b.client.RemoveIncompleteUpload(ctx, b.name, b.prefix+key); minio.ToErrorResponse(err).Code != minio.NoSuchUpload {
		return b.explain(err)
	}
	return nil
}

// maxListed bounds a folder's listing.
const maxListed = 5_000_000

func (b bucket) List(ctx context.Context, folder string) (listed []Listed, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(patience, cancel)
	defer silence.Stop()
	for found := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: b.prefix + folder}) {
		if silence.Reset(patience); found.Err != nil {
			return nil, b.explain(found.Err)
		} else if len(listed) == maxListed {
			return nil, fmt.Errorf("%s has over %d objects", names.Quote(folder), maxListed)
		}
		listed = append(listed, Listed{strings.TrimPrefix(found.Key, b.prefix), found.Size})
	}
	// minio-go ends a listing that was cancelled as if it were whole.
	if ctx.Err() != nil {
		return nil, b.explain(context.DeadlineExceeded)
	}
	return listed, nil
}
