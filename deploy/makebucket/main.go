// Command makebucket readies the Compose stack's S3 server for the brokers, which exit if their
// bucket is absent. It speaks only S3, so it needs no shell or tool in that server's image.
package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

const (
	giveUpAfter  = 90 * time.Second
	attemptLimit = 10 * time.Second
	retryEvery   = 250 * time.Millisecond
	probeKey     = "makebucket-probe"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: makebucket HOST:PORT BUCKET\nIt creates BUCKET unless that exists, and exits once it takes an object. The key is AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
		os.Exit(2)
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "makebucket:", err)
		os.Exit(1)
	}
}

func run(address, bucket string) error {
	client, err := minio.New(address, &minio.Options{Creds: credentials.NewEnvAWS(), Region: os.Getenv("AWS_REGION"), MaxRetries: 1})
	if err != nil {
		return err
	}
	for deadline := time.Now().Add(giveUpAfter); time.Now().Before(deadline); time.Sleep(retryEvery) {
		if err = prepare(client, bucket); err == nil {
			return nil
		}
	}
	return fmt.Errorf("bucket %s at %s is not ready after %v: %w", bucket, address, giveUpAfter, err)
}

func prepare(client *minio.Client, bucket string) error {
	ctx, cancel := context.WithTimeout(context.Background(), attemptLimit)
	defer cancel()
	exists, err := client.BucketExists(ctx, bucket)
	if err == nil && !exists {
		err = client.MakeBucket(ctx, bucket, minio.MakeBucketOptions{})
	}
	if err != nil {
		return err
	}
	// SeaweedFS has its buckets before it has a volume to put an object in.
	if _, err := client.PutObject(ctx, bucket, probeKey, strings.NewReader(probeKey), int64(len(probeKey)), minio.PutObjectOptions{}); err != nil {
		return err
	}
	return client.RemoveObject(ctx, bucket, probeKey, minio.RemoveObjectOptions{})
}
