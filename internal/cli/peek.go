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
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/cli/jsonl"
	"github.com/varve-io/varve/internal/cli/position"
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
		Args:    takes(isTopic, parsedBy(position.ParseID)),
	}, func(server admin, args []string) (answer, error) {
		id, _ := position.ParseID(args[1]) // It was checked.
		messages, err := server.messages(checkedTopic(args[0]), entryPath(checkedTopic(args[0]), id))
		if err != nil {
			return answer{}, err
		}
		return describePeeked(messages), nil
	})
}

func newTopicPeek() *cobra.Command {
	return peekCommand(&cobra.Command{
		Use:     "peek TOPIC",
		Short:   "Show the oldest messages that a topic holds",
		Example: "  varve topic peek orders -n 10",
		Args:    takes(isTopic),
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
				if err := p.show(topic, entryPath(topic, entry.ID{Ledger: entry.LedgerID(ledger.LedgerID), Entry: n})); err != nil && !hasStatus(err, http.StatusNotFound) {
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
		Example: "  varve subscription peek orders billing -n 10",
		Args:    takes(isTopic, isSubscription),
	}, func(p *peek, topic names.Topic, args []string) error {
		path := subscriptionPath(topic, args[1])
		// The route would take a missing subscription for one at the start.
		if err := p.server.get(path+"/properties", nil); err != nil {
			return err
		}
		for nth := 1; p.wanted > 0; nth++ {
			if err := p.show(topic, fmt.Sprint(path, "/position/", nth)); hasStatus(err, http.StatusNotFound) {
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
	prefix   string
	messages []peeked
	bytes    int
}

// peekCommand calls read for a plain topic, or for each partition in turn.
func peekCommand(command *cobra.Command, read func(p *peek, topic names.Topic, args []string) error) *cobra.Command {
	count := int64(1)
	command.Flags().VarP(flagvalue.Count(&count, 1), "count", "n", "how many messages to show")
	return adminCommand(command, func(server admin, args []string) (answer, error) {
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
		if err != nil && len(p.messages) == 0 {
			return answer{}, err
		}
		return describePeeked(p.messages), err
	})
}

func (p *peek) show(topic names.Topic, path string) error {
	if p.bytes > maxPeekBytes {
		return fmt.Errorf("stopped after %s; `varve consume` reads any amount", units.Roughly(maxPeekBytes))
	}
	messages, err := p.server.messages(topic, path)
	for _, message := range messages[:min(int64(len(messages)), p.wanted)] {
		message.text = p.prefix + message.text
		p.messages, p.bytes, p.wanted = append(p.messages, message), p.bytes+len(message.text), p.wanted-1
	}
	return err
}

func entryPath(topic names.Topic, id entry.ID) string {
	return fmt.Sprintf("%s/ledger/%d/entry/%d", topicPath(topic), id.Ledger, id.Entry)
}

// peeked is a message, and its description.
type peeked struct {
	jsonl.Stored
	text string
}

func describePeeked(messages []peeked) answer {
	var text strings.Builder
	all := []json.RawMessage{}
	for _, m := range messages {
		text.WriteString(m.text)
		all = append(all, m.Append(nil))
	}
	return answer{cmp.Or(text.String(), "There are no messages.\n"), all}
}

// messages gives each message of the entry at a path.
func (a admin) messages(topic names.Topic, path string) (found []peeked, err error) {
	headers, body, err := a.send(http.MethodGet, path, "")
	if err != nil {
		return nil, err
	}
	header := func(name string) string { return headers.Get("X-Pulsar-" + name) }
	timeIn := func(name string) time.Time {
		at, _ := time.Parse(time.RFC3339, header(name)) // One that is absent stays zero.
		return at
	}
	about := []string{header("Message-ID"), header("publish-time")}
	m := jsonl.Stored{Topic: topic.String(), ID: header("Message-ID"), Producer: header("producer-name"), PublishTime: timeIn("publish-time")}
	if header("num-batch-message") != "" {
		err := batch.EachMember(body, func(member *pulsarpb.Member, payload []byte) {
			m.BatchIndex, m.Content = new(len(found)), contentOf(member.GetKey(), member.GetProperties(), member.GetEventMillis(), payload)
			inBatch := append(slices.Clone(about), fmt.Sprintf("%d of %s", len(found)+1, header("num-batch-message")))
			found = append(found, peeked{m, describeMessage(inBatch, m.Key, m.Properties, payload)})
		})
		return found, err
	}
	if header("Is-Encrypted") != "" {
		about = append(about, "encrypted")
	}
	if header("chunk-id") != "" {
		about = append(about, fmt.Sprintf("chunk %s, of %s counted from 0", header("chunk-id"), header("num-chunks-from-msg")))
	}
	m.Key, m.EventTime, m.Payload = header("partition-key"), timeIn("event-time"), orNothing(body)
	if decoded, err := base64.StdEncoding.DecodeString(m.Key); err == nil && header("partition-key-b64-encoded") == "true" {
		m.Key = string(decoded)
	}
	if decoded, err := base64.StdEncoding.DecodeString(header("Base64-ordering-key")); err == nil {
		m.OrderingKey = string(decoded)
	}
	if err := json.Unmarshal([]byte(cmp.Or(header("PROPERTY"), "{}")), &m.Properties); err != nil {
		return nil, fmt.Errorf("cannot read the message's properties: %w", err)
	}
	return []peeked{{m, describeMessage(about, m.Key, m.Properties, body)}}, nil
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
