package cli

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/units"
)

// What linking takes when a side is Apache Pulsar.

const (
	settingsPath   = "/admin/v2/brokers/configuration"
	startsAtFlag   = "pulsar-starts-at"
	trustsFlag     = "pulsar-trusts"
	settingAppears = 10 * time.Second
)

type brokerSettings struct {
	ClusterName, BrokerDeduplicationEnabled string
	// Only Pulsar has these.
	ReplicationStartAt, BrokerShutdownTimeoutMs string
}

func (b brokerSettings) isPulsar() bool { return b.BrokerShutdownTimeoutMs != "" }

// pulsarChoices are the flags that matter only where Pulsar sends.
type pulsarChoices struct{ startsAt, trusts string }

func (c *pulsarChoices) addFlags(flags *pflag.FlagSet) {
	flags.Var(flagvalue.Word(&c.startsAt, "position", "earliest", "latest"), startsAtFlag, "whether Apache Pulsar sends what its topics already hold, or only what comes")
	flags.StringVar(&c.trusts, trustsFlag, "", "the `path`, on Apache Pulsar's brokers, of the authority that they trust the other cluster by")
}

// addTrust is needed because Pulsar's API takes no authority, only the name of a file.
func (c pulsarChoices) addTrust(description map[string]any, from, to *side) error {
	const field = "brokerClientTrustCertsFilePath"
	if c.trusts != "" {
		description[field] = c.trusts
	}
	if path, _ := description[field].(string); path == "" && description["brokerClientTlsEnabled"] == true && to.access.ca != "" {
		return fmt.Errorf("cluster %s has to trust the certificate of %s; copy %s to each of its brokers, and give that path with --%s", from.name, to.name, to.access.ca, trustsFlag)
	}
	return nil
}

func (a admin) brokerSettings() (settings brokerSettings, err error) {
	err = a.get(settingsPath+"/runtime", &settings)
	return settings, err
}

// planStart asks for a choice that cannot be made later: once a link has carried new messages, older ones are taken for repeats.
func (s *side) planStart(namespace, to, startsAt string) (step func() error, err error) {
	var clusters []string
	if err := s.get(replicationPath(namespace), &clusters); err != nil && !hasStatus(err, http.StatusNotFound) {
		return nil, s.blame(err)
	}
	isEarliest := s.settings.ReplicationStartAt == "earliest"
	switch {
	case len(clusters) == 0 || slices.Contains(clusters, to):
	case startsAt == "" && !isEarliest:
		return nil, fmt.Errorf("cluster %s would send only what is published from now on, and cannot send the rest later; add --%s latest to accept that, "+
			"or earliest to set its replicationStartAt, which holds for all its new links", s.name, startsAtFlag)
	case startsAt != "" && isEarliest != (startsAt == "earliest"):
		return func() error { return s.report(s.startAt(startsAt), "starts each new link at the %s message", startsAt) }, nil
	}
	return func() error { return nil }, nil
}

func (s *side) startAt(startsAt string) error {
	if err := s.call(http.MethodPost, settingsPath+"/replicationStartAt/"+startsAt, "", nil); err != nil {
		return fmt.Errorf("cannot set replicationStartAt: %w", err)
	}
	for deadline := time.Now().Add(settingAppears); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		if now, err := s.brokerSettings(); err != nil || now.ReplicationStartAt == startsAt {
			return err
		}
	}
	return fmt.Errorf("replicationStartAt is set, and not in force after %v", settingAppears)
}

// wholeTopics leaves out partitions.
func (s *side) wholeTopics(namespace string) (topics []names.Topic, err error) {
	var partitioned, plain []string
	if err := errors.Join(s.get("/admin/v2/persistent/"+namespace+"/partitioned", &partitioned), s.get("/admin/v2/persistent/"+namespace, &plain)); err != nil {
		return nil, err
	}
	for _, text := range slices.Concat(partitioned, plain) {
		topic, err := names.ParseTopic(text)
		if err != nil {
			return nil, err
		}
		if parent, _, isPartition := topic.Partition(); !isPartition || !slices.Contains(topics[:min(len(topics), len(partitioned))], parent) {
			topics = append(topics, topic)
		}
	}
	return topics, nil
}

// copyTopics is needed because Pulsar tells the other cluster only of topics that are made once it is linked.
func (s *side) copyTopics(namespace string, to *side) error {
	topics, err := s.wholeTopics(namespace)
	if err != nil || len(topics) == 0 {
		return s.blame(err)
	}
	for _, topic := range topics {
		partitions, err := s.partitions(topic)
		if err != nil {
			return s.blame(err)
		} else if err := to.ensureTopic(topic, partitions); err != nil {
			return to.blame(err)
		}
	}
	return to.report(nil, "has the %s of %s", units.Counted(len(topics), "topic"), s.name)
}

func (s *side) ensureTopic(topic names.Topic, partitions int) error {
	path, count := topicPath(topic), ""
	if partitions > 0 {
		path, count = path+"/partitions", fmt.Sprint(partitions)
	}
	if err := s.call(http.MethodPut, path, count, nil); !hasStatus(err, http.StatusConflict) {
		return err
	}
	switch has, err := s.partitions(topic); {
	case err != nil:
		return err
	case (has == 0) != (partitions == 0):
		return fmt.Errorf("%v has %s here, and %d in the other cluster; delete it in one of them", topic, units.Counted(has, "partition"), partitions)
	case has < partitions:
		return s.call(http.MethodPost, path, count, nil)
	}
	return nil
}

// loadTopics is needed because Pulsar sends nothing of a topic until something asks for it.
func (s *side) loadTopics(namespace string) error {
	topics, err := s.wholeTopics(namespace)
	for _, topic := range topics {
		if err := s.stats(topic, false, nil); err != nil && !hasStatus(err, http.StatusNotFound) {
			return s.blame(err)
		}
	}
	return s.blame(err)
}

// noteDedup changes nothing, since deduplication also bears on Pulsar's own producers.
func (s *side) noteDedup(namespace string) error {
	var policies struct{ DeduplicationEnabled *bool }
	err := s.get("/admin/v2/namespaces/"+namespace, &policies)
	if on := policies.DeduplicationEnabled; err == nil && (on != nil && *on || on == nil && s.settings.BrokerDeduplicationEnabled == "true") {
		return nil
	}
	return s.report(err, "may store a message twice after a cut, until deduplication is on for %s", namespace)
}
