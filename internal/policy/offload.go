package policy

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"strings"
	"time"

	"github.com/varve-io/varve/internal/names"
)

// Offload is when and where ledgers go to objects. A negative size or time stands for never.
type Offload struct {
	Size     int64
	Age, Lag time.Duration
	// To is empty for the broker's own. Endpoint, if it is not empty, has to be the broker's.
	To, Endpoint string
	Compress     bool
}

// PulsarOffload is Pulsar's offload policies, which say some of the same in one object.
type PulsarOffload struct {
	Offload
	hasSize, hasAge, hasLag bool
	encoded                 string
}

// Offload takes each value from its own policy, unless Pulsar's object sets it at a narrower level.
func (r *Resolved) Offload() Offload {
	o, theirs := r.OwnOffload, r.PulsarOffload
	if theirs.encoded == "" {
		return o
	}
	narrower := func(name string) bool { return r.Settings[nameOffloadSettings].Level > r.Settings[name].Level }
	if theirs.hasSize && narrower(nameOffloadSize) {
		o.Size = theirs.Size
	}
	if theirs.hasAge && narrower(nameOffloadAge) {
		o.Age = theirs.Age
	}
	if theirs.hasLag && narrower(nameOffloadLag) {
		o.Lag = theirs.Lag
	}
	if narrower(nameOffloadTo) {
		o.To, o.Endpoint = cmp.Or(theirs.To, o.To), theirs.Endpoint
	}
	return o
}

const (
	nameOffloadSize     = "offload-size"
	nameOffloadAge      = "offload-age"
	nameOffloadLag      = "offload-lag"
	nameOffloadTo       = "offload-to"
	nameOffloadSettings = "offload-settings"
)

var offloading = []*Policy{
	{
		Name: nameOffloadSize, Default: "never", Levels: ofTopics, Help: "offload the closed ledgers beyond this much of a topic's newest data",
		Pulsar: Route{Namespace: "offloadThreshold", Put: true, Applied: true, Field: "offload_threshold", Setting: "managedLedgerOffloadAutoTriggerSizeThresholdBytes"},
		kind:   orNever(sizeKind).at(func(e *Effective) *int64 { return &e.OwnOffload.Size }),
	},
	{
		Name: nameOffloadAge, Default: "never", Levels: ofTopics, Help: "offload a ledger once its last message is this old",
		Pulsar: Route{
			Namespace: "offloadThresholdInSeconds", Put: true, Applied: true, Field: "offload_threshold_in_seconds", Refusal: "Invalid value for offloadThresholdInSecond",
			Setting: "managedLedgerOffloadThresholdInSeconds",
		},
		kind: orNever(durationKind(time.Second)).at(func(e *Effective) *time.Duration { return &e.OwnOffload.Age }),
	},
	{
		Name: nameOffloadLag, Default: "4h", Levels: ofTopics, Help: "keep a ledger on the bookies for this long after it is offloaded",
		Pulsar: Route{Namespace: "offloadDeletionLagMs", Put: true, Field: "offload_deletion_lag_ms", Setting: "managedLedgerOffloadDeletionLagMs"},
		kind:   orNever(durationKind(time.Millisecond)).at(func(e *Effective) *time.Duration { return &e.OwnOffload.Lag }),
	},
	{
		Name: "offload-zstd", Default: "off", Levels: ofTopics, Help: "compress the blocks of new objects",
		kind: switchKind.at(func(e *Effective) *bool { return &e.OwnOffload.Compress }),
	},
	{
		Name: nameOffloadTo, Default: "none", Levels: noFlag, Help: "where new objects go, within the broker's --offload-url or --offload-allow",
		kind: destinationKind.at(func(e *Effective) *string { return &e.OwnOffload.To }),
	},
	{
		Name: nameOffloadSettings, Default: "none", Levels: noFlag, Help: "the thresholds, the lag and the bucket, as Pulsar writes them together",
		Pulsar: Route{Namespace: "offloadPolicies", Topic: "offloadPolicies", Remove: "removeOffloadPolicies", Field: "offload_policies"},
		kind:   offloadKind.at(func(e *Effective) *PulsarOffload { return &e.PulsarOffload }),
	},
}

// destinationKind leaves the rest of the checking to the broker, which knows what is allowed.
var destinationKind = codec[string, string]{
	syntax: "s3://BUCKET/PREFIX, file:///PATH, or none", toPulsar: same[string],
	fromPulsar: func(text string) (string, error) { return text, nil },
	format:     func(text string) string { return cmp.Or(text, "none") },
	parse: func(text string) (string, error) {
		switch {
		case isOff(text):
			return "", nil
		case strings.Contains(text, "@"):
			return "", errors.New("a policy must not hold a credential")
		case !strings.HasPrefix(text, "s3://") && !strings.HasPrefix(text, "file:///"):
			return "", fmt.Errorf("%s is not such a URL", names.Quote(text))
		}
		return text, names.CheckText("destination", text)
	},
}

type object = map[string]json.RawMessage

var offloadKind = codec[PulsarOffload, object]{
	syntax: "Pulsar's JSON, or none", fromPulsar: readPulsarOffload,
	toPulsar: func(p PulsarOffload) object {
		settings := object{}
		_ = json.Unmarshal([]byte(p.encoded), &settings) // It fails only if there are none.
		return settings
	},
	parse: func(text string) (PulsarOffload, error) {
		settings := object{}
		if text != "none" && json.Unmarshal([]byte(text), &settings) != nil {
			return PulsarOffload{}, errors.New("it is not a JSON object")
		}
		return readPulsarOffload(settings)
	},
	format: func(p PulsarOffload) string { return cmp.Or(p.encoded, "none") },
}

// readPulsarOffload keeps no credential, since a policy is shown, and is logged when it changes.
func readPulsarOffload(settings object) (p PulsarOffload, err error) {
	maps.DeleteFunc(settings, func(_ string, value json.RawMessage) bool { return string(value) == "null" || string(value) == `""` })
	for name, value := range settings {
		if text := strings.ToLower(name + string(value)); strings.Contains(text, "credential") || strings.Contains(text, "secret") || strings.Contains(text, "@") {
			return p, fmt.Errorf("%s looks like a credential, which a policy must not hold", names.Quote(name))
		}
	}
	if len(settings) == 0 {
		return p, nil
	}
	encoded, _ := json.Marshal(settings) // It was decoded from JSON.
	said, err := decode[struct {
		Driver     string `json:"managedLedgerOffloadDriver"`
		Bytes      *int64 `json:"managedLedgerOffloadThresholdInBytes"`
		Seconds    *int64 `json:"managedLedgerOffloadThresholdInSeconds"`
		LagMillis  *int64 `json:"managedLedgerOffloadDeletionLagInMillis"`
		Bucket     string `json:"managedLedgerOffloadBucket"`
		S3Bucket   string `json:"s3ManagedLedgerOffloadBucket"`
		Endpoint   string `json:"managedLedgerOffloadServiceEndpoint"`
		S3Endpoint string `json:"s3ManagedLedgerOffloadServiceEndpoint"`
	}](encoded)
	if err != nil {
		return p, err
	}
	if driver := strings.ToLower(said.Driver); driver != "" && driver != "s3" && driver != "aws-s3" {
		return p, fmt.Errorf("managedLedgerOffloadDriver is %s, and can only be S3 or aws-s3", names.Quote(said.Driver))
	}
	scaled := func(count *int64, unit time.Duration) (int64, bool) {
		if count == nil || *count < 0 {
			return -1, count != nil
		}
		return min(*count, math.MaxInt64/2/int64(unit)) * int64(unit), true
	}
	var age, lag int64
	p.Size, p.hasSize = scaled(said.Bytes, 1)
	age, p.hasAge = scaled(said.Seconds, time.Second)
	lag, p.hasLag = scaled(said.LagMillis, time.Millisecond)
	p.Age, p.Lag, p.Endpoint, p.encoded = time.Duration(age), time.Duration(lag), cmp.Or(said.S3Endpoint, said.Endpoint), string(encoded)
	if bucket := cmp.Or(said.S3Bucket, said.Bucket); bucket != "" {
		p.To = "s3://" + bucket
	}
	return p, nil
}
