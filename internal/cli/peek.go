package cli

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/units"
)

// maxPeekBytes bounds what one peek holds before it prints.
const maxPeekBytes = 256 << 20

func newTopicGet() *cobra.Command {
	return adminCommand(&cobra.Command{
		Use:     "get TOPIC LEDGER:ENTRY",
		Short:   "Show the messages of one entry",
		Example: "  varve topic get orders-partition-3 12:0",
		Args:    takes(isTopic, parsedBy(parseID)),
	}, func(server admin, args []string) (string, error) {
		id, _ := parseID(args[1]) // It was checked.
		messages, err := server.messages(entryPath(checkedTopic(args[0]), id))
		return strings.Join(messages, ""), err
	})
}

func newTopicPeek() *cobra.Command {
	return peekCommand(&cobra.Command{
		Use:   "peek TOPIC",
		Short: "Show the oldest messages that a topic holds",
		Args:  oneTopic,
	}, func(p *peek, topic names.Topic, _ []string) error {
		var stats struct {
			Ledgers []struct{ LedgerID, Entries int64 }
		}
		if err := p.server.get(topicPath(topic)+"/internalStats", &stats); err != nil {
			return err
		}
		for _, ledger := range stats.Ledgers {
			for n := int64(0); n < ledger.Entries && p.wanted > 0; n++ {
				// The oldest may be trimmed meanwhile.
				if err := p.show(entryPath(topic, entry.ID{Ledger: entry.LedgerID(ledger.LedgerID), Entry: n})); err != nil && !hasStatus(err, http.StatusNotFound) {
					return err
				}
			}
		}
		return nil
	})
}

func newSubscriptionPeek() *cobra.Command {
	return peekCommand(&cobra.Command{
		Use:   "peek TOPIC SUBSCRIPTION",
		Short: "Show the next messages of a subscription's backlog, and leave them there",
		Long: `Show the next messages of a subscription's backlog, and leave them there.
A batch that is partly acknowledged is shown from its start.`,
		Args: takes(isTopic, isSubscription),
	}, func(p *peek, topic names.Topic, args []string) error {
		path := subscriptionPath(topic, args[1])
		// The route would take a missing subscription for one at the start.
		if err := p.server.get(path+"/properties", nil); err != nil {
			return err
		}
		for nth := 1; p.wanted > 0; nth++ {
			if err := p.show(fmt.Sprint(path, "/position/", nth)); hasStatus(err, http.StatusNotFound) {
				break
			} else if err != nil {
				return err
			}
		}
		return nil
	})
}

// peek gathers messages until it has as many as are wanted.
type peek struct {
	server admin
	wanted int64
	// prefix names the partition that is being read, if any.
	prefix string
	text   strings.Builder
}

// peekCommand calls read for a plain topic, or for each partition in turn.
func peekCommand(command *cobra.Command, read func(p *peek, topic names.Topic, args []string) error) *cobra.Command {
	count := int64(1)
	command.Flags().VarP(countValue(&count, 1), "count", "n", "how many messages to show")
	return adminCommand(command, func(server admin, args []string) (string, error) {
		topic, p := checkedTopic(args[0]), &peek{server: server, wanted: count}
		partitions, err := server.partitions(topic)
		if err == nil && partitions == 0 {
			err = read(p, topic, args)
		}
		for index := 0; index < partitions && p.wanted > 0 && err == nil; index++ {
			partition, _ := topic.PartitionName(int32(index)) // The server has checked it.
			p.prefix = fmt.Sprintf("partition %d  ", index)
			err = read(p, partition, args)
		}
		if err == nil && p.text.Len() == 0 {
			return "There are no messages.\n", nil
		}
		return p.text.String(), err
	})
}

func (p *peek) show(path string) error {
	if p.text.Len() > maxPeekBytes {
		return fmt.Errorf("stopped after %s; `varve consume` reads any amount", units.Roughly(maxPeekBytes))
	}
	messages, err := p.server.messages(path)
	for _, message := range messages[:min(int64(len(messages)), p.wanted)] {
		p.text.WriteString(p.prefix + message)
		p.wanted--
	}
	return err
}

func entryPath(topic names.Topic, id entry.ID) string {
	return fmt.Sprintf("%s/ledger/%d/entry/%d", topicPath(topic), id.Ledger, id.Entry)
}

// messages describes each message of the entry at a path.
func (a admin) messages(path string) (described []string, err error) {
	headers, body, err := a.send(http.MethodGet, path, "")
	if err != nil {
		return nil, err
	}
	header := func(name string) string { return headers.Get("X-Pulsar-" + name) }
	about := []string{header("Message-ID"), header("publish-time")}
	if header("num-batch-message") != "" {
		err := batch.EachMember(body, func(member *pulsarpb.Member, payload []byte) {
			properties := map[string]string{}
			for _, property := range member.GetProperties() {
				properties[property.GetKey()] = property.GetValue()
			}
			inBatch := append(slices.Clone(about), fmt.Sprintf("%d of %s", len(described)+1, header("num-batch-message")))
			described = append(described, describeMessage(inBatch, member.GetKey(), properties, payload))
		})
		return described, err
	}
	if header("Is-Encrypted") != "" {
		about = append(about, "encrypted")
	}
	if header("chunk-id") != "" {
		about = append(about, fmt.Sprintf("chunk %s, of %s counted from 0", header("chunk-id"), header("num-chunks-from-msg")))
	}
	key := header("partition-key")
	if decoded, err := base64.StdEncoding.DecodeString(key); err == nil && header("partition-key-b64-encoded") == "true" {
		key = string(decoded)
	}
	var properties map[string]string
	if err := json.Unmarshal([]byte(cmp.Or(header("PROPERTY"), "{}")), &properties); err != nil {
		return nil, fmt.Errorf("cannot read the message's properties: %w", err)
	}
	return []string{describeMessage(about, key, properties, body)}, nil
}

func describeMessage(about []string, key string, properties map[string]string, payload []byte) string {
	if key != "" {
		about = append(about, "key "+printable(key))
	}
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		about = append(about, printable(name)+"="+printable(properties[name]))
	}
	return strings.Join(about, "  ") + "\n  " + printable(string(payload)) + "\n"
}
