package offload

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"path"
	"strings"

	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/names"
)

// With these, a key stays under S3's 1,024 bytes and each part of it under a file name's 255.
const (
	maxPrefixBytes  = 255
	maxSegmentBytes = 150
)

const keySuffix = ".ledger"

// Destination is a place for objects. The zero value is none.
type Destination struct {
	// Bucket is empty for a directory.
	Bucket string
	// Path is clean, and starts with a slash.
	Path string
}

// ParseDestination takes s3://BUCKET, s3://BUCKET/PREFIX or file:///PATH.
func ParseDestination(text string) (d Destination, err error) {
	scheme, rest, _ := strings.Cut(text, "://")
	bucket, below, _ := strings.Cut(rest, "/")
	d = Destination{bucket, "/" + strings.TrimSuffix(below, "/")}
	switch {
	case scheme != "s3" && scheme != "file" || scheme == "file" && (bucket != "" || d.Path == "/"):
		err = fmt.Errorf("%s is neither s3://BUCKET/PREFIX nor file:///ABSOLUTE/PATH", names.Quote(text))
	case strings.Contains(bucket, "@"):
		err = fmt.Errorf("credentials go in %s and %s, never in a URL", accessKeyVariable, secretKeyVariable)
	case scheme == "s3" && s3utils.CheckValidBucketNameStrict(bucket) != nil:
		err = fmt.Errorf("%s is not the name of a bucket: %w", names.Quote(bucket), s3utils.CheckValidBucketNameStrict(bucket))
	case path.Clean(d.Path) != d.Path || len(below) > maxPrefixBytes:
		err = fmt.Errorf("%s has an empty part, a . or a .., or a path of over %d bytes", names.Quote(text), maxPrefixBytes)
	default:
		err = names.CheckText("destination", text)
	}
	return d, err
}

func (d Destination) String() string {
	switch {
	case d == Destination{}:
		return ""
	case d.Bucket == "":
		return "file://" + d.Path
	}
	return "s3://" + d.Bucket + strings.TrimSuffix(d.Path, "/")
}

func (d Destination) contains(other Destination) bool {
	return d.Bucket == other.Bucket && strings.HasPrefix(other.Path+"/", strings.TrimSuffix(d.Path, "/")+"/")
}

// segment makes a name safe in any store. It need not be reversible, since an object holds its topic's name.
func segment(name string) string {
	safe := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '-' || r == '.' {
			return r
		}
		return '_'
	}, name)
	if safe == name && len(name) <= maxSegmentBytes {
		return name
	}
	return fmt.Sprintf("%.*s-%08x", maxSegmentBytes, safe, crc32.Checksum([]byte(name), castagnoli))
}

// clusterFolder has a part of the id, because many clusters keep the default name.
func clusterFolder(name, id string) string {
	return fmt.Sprintf("%s-%.8s/", segment(name), cmp.Or(id, "0"))
}

// isFolderOf takes a cluster's name, its whole folder, or nothing for any.
func isFolderOf(cluster, folder string) bool {
	return cluster == "" || cluster+"/" == folder || segment(cluster) == folder[:max(strings.LastIndex(folder, "-"), 0)]
}

func namespaceFolder(topic names.Topic) string {
	return segment(topic.Tenant) + "/" + segment(topic.Namespace) + "/"
}

func topicFolder(topic names.Topic) string {
	return namespaceFolder(topic) + segment(topic.Local) + "/"
}

// objectName sorts by ledger. The token keeps two owners' uploads apart.
func objectName(id entry.LedgerID, token uint64) string {
	return fmt.Sprintf("%019d-%016x%s", id, token, keySuffix)
}
