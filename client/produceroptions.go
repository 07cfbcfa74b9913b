package client

import (
	"slices"
	"time"

	"github.com/varve-io/varve/internal/names"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

// Compression is a codec that all of Pulsar's clients read.
type Compression int

// The codecs, by their numbers in Pulsar's protocol.
const (
	NoCompression Compression = 0
	LZ4           Compression = 1
	Zstd          Compression = 3
	Snappy        Compression = 4
)

// String is the name of its constant.
func (c Compression) String() string {
	return nameOf(c, map[Compression]string{NoCompression: "NoCompression", LZ4: "LZ4", Zstd: "Zstd", Snappy: "Snappy"})
}

type producerConfig struct {
	name            string
	compression     Compression
	batchBytes      int
	linger, timeout time.Duration
	mixesKeys       bool
	schema          *varvev1.Schema
}

// ProducerOption configures a Producer.
type ProducerOption func(*producerConfig)

// ProducerName is shown to consumers and in statistics. Only one producer of a topic can have it at a time.
func ProducerName(name string) ProducerOption { return func(c *producerConfig) { c.name = name } }

// Compress chooses the codec; by default LZ4. A batch that would not shrink is sent as it is.
func Compress(codec Compression) ProducerOption {
	return func(c *producerConfig) { c.compression = codec }
}

// BatchBytes bounds a batch of several messages; by default 256 KiB. With 0, each has its own.
func BatchBytes(bytes int) ProducerOption { return func(c *producerConfig) { c.batchBytes = bytes } }

// Linger is how long a batch waits for more messages while earlier ones are unconfirmed; by default 1 ms. If none are, it never waits.
func Linger(d time.Duration) ProducerOption { return func(c *producerConfig) { c.linger = d } }

// SendTimeout is how long a message is sent again for before it fails; by default 2 minutes, and at most an hour.
func SendTimeout(d time.Duration) ProducerOption { return func(c *producerConfig) { c.timeout = d } }

// MixKeys lets messages of different keys share a batch, which is much faster where keys alternate.
// Use it only if the topic has no key-shared subscription, since those deal out whole batches.
func MixKeys() ProducerOption { return func(c *producerConfig) { c.mixesKeys = true } }

func (c *producerConfig) check() error {
	switch err := names.CheckText("producer", c.name); {
	case err != nil:
		return invalid("%v", err)
	case !slices.Contains([]Compression{NoCompression, LZ4, Zstd, Snappy}, c.compression):
		return invalid("compression %d is not known", c.compression)
	case c.timeout <= 0 || c.timeout > maxSendTimeout:
		return invalid("the send timeout must be above zero and at most %v, not %v", maxSendTimeout, c.timeout)
	}
	return nil
}
