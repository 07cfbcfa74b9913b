package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/cli/jsonl"
	"github.com/varve-io/varve/internal/cli/terminal"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/units"
	"github.com/varve-io/varve/offload"
)

// maxChunkBytes bounds the chunks that wait for the rest of their messages.
const maxChunkBytes = 1 << 30

func newOffloadExport() *cobra.Command {
	command := &cobra.Command{
		Use:   "export TOPIC",
		Short: "Print a topic's offloaded messages, one payload per line",
		Long: `Print a topic's offloaded messages in order, one payload per line, and a partition at a time.
With -o json a line has the id, key, properties and times too, and "varve produce --input json" reads it.
What is missing or damaged is reported, and fails the command once the rest has been printed.`,
		Example: "  varve offload export orders --offload-url s3://history/varve -o json",
		Args:    takes(isTopic),
	}
	return archiveCommand(command, func(a *archives, args []string) (answer, error) {
		out, escapes := bufio.NewWriterSize(command.OutOrStdout(), 256<<10), terminal.Is(command.OutOrStdout())
		if !escapes {
			defer a.showReading()()
		}
		found, err := offload.FindArchives(a.ctx, a.store, a.cluster, checkedTopic(args[0]))
		for _, archive := range found {
			a.report(archive.Problems...)
			x := &export{archives: a, lines: messageWriter{out, wantsJSON(command), escapes}, topic: archive.Topic.String(), chunks: map[uint64]*chunked{}}
			for _, l := range archive.Ledgers {
				if err := cmp.Or(out.Flush(), a.ctx.Err()); err != nil {
					return answer{}, err
				}
				a.scan(l, x.addAll)
			}
			if x.incomplete += len(x.chunks); x.incomplete > 0 {
				_, _ = fmt.Fprintf(a.warnings, "varve: warning: left out %s of which the bucket has only some chunks\n", units.Counted(x.incomplete, "message"))
			}
		}
		return answer{}, cmp.Or(err, out.Flush())
	})
}

// export turns one topic's entries into messages.
type export struct {
	*archives
	lines messageWriter
	topic string

	chunks                 map[uint64]*chunked
	chunkBytes, incomplete int
}

type chunked struct {
	next uint32
	body []byte
}

func (x *export) addAll(entries []entry.Entry) error {
	for i := range entries {
		if err := x.add(&entries[i]); err != nil {
			x.report(fmt.Errorf("entry %v: %w", entries[i].ID, err))
		}
	}
	// A bufio.Writer keeps its first error.
	_, err := x.lines.Write(nil)
	return err
}

func (x *export) add(e *entry.Entry) error {
	if e.Aborted {
		return nil
	}
	metadata, body, err := batch.Unpack(e.Payload)
	if err != nil {
		return err
	}
	m := jsonl.Stored{Topic: x.topic, ID: e.ID.String(), Producer: metadata.GetProducer(), PublishTime: time.UnixMilli(int64(metadata.GetPublishMillis()))}
	switch encrypted := len(metadata.GetEncryptionKeys()) > 0; {
	case encrypted && !x.lines.asJSON:
		return errors.New("it is encrypted; -o json prints it as it is")
	case encrypted:
		m.Encrypted = e.Payload
		x.lines.writeJSON(&m)
		return nil
	case e.ChunkOf != 0:
		if body, err = x.assemble(e, body); body == nil {
			return err
		}
		if body, err = batch.Join(metadata, body); err != nil {
			return err
		}
	case e.Batch:
		index := 0
		return batch.EachMember(body, func(member *pulsarpb.Member, payload []byte) {
			m.BatchIndex, index = new(index), index+1
			x.print(m, member.GetKey(), "", member.GetProperties(), member.GetEventMillis(), payload)
		})
	}
	x.print(m, metadata.GetKey(), string(metadata.GetOrderingKey()), metadata.GetProperties(), metadata.GetEventMillis(), body)
	return nil
}

// assemble returns a message's chunks once it has them all. As clients do, it ignores a chunk that was sent twice.
func (x *export) assemble(e *entry.Entry, body []byte) ([]byte, error) {
	c := x.chunks[e.ChunkOf]
	if c == nil && e.Chunk == 0 {
		c = &chunked{body: []byte{}}
		x.chunks[e.ChunkOf] = c
	}
	if c == nil && e.Messages > 0 {
		x.incomplete++
	}
	if c == nil || e.Chunk != c.next {
		return nil, nil
	}
	c.next, c.body, x.chunkBytes = c.next+1, append(c.body, body...), x.chunkBytes+len(body)
	if e.Messages == 0 && x.chunkBytes <= maxChunkBytes {
		return nil, nil
	}
	delete(x.chunks, e.ChunkOf)
	if x.chunkBytes -= len(c.body); e.Messages == 0 {
		return nil, fmt.Errorf("unfinished chunked messages take more than %s", units.Roughly(maxChunkBytes))
	}
	return c.body, nil
}

func (x *export) print(m jsonl.Stored, key, orderingKey string, properties []*pulsarpb.Property, eventMillis uint64, payload []byte) {
	if !x.lines.asJSON {
		x.lines.writeText(payload)
		return
	}
	m.Content, m.OrderingKey = contentOf(key, properties, eventMillis, payload), orderingKey
	x.lines.writeJSON(&m)
}

func contentOf(key string, properties []*pulsarpb.Property, eventMillis uint64, payload []byte) jsonl.Content {
	named := map[string]string{}
	for _, property := range properties {
		named[property.GetKey()] = property.GetValue()
	}
	return jsonl.Content{Key: key, Properties: named, EventTime: time.UnixMilli(int64(eventMillis)), Payload: orNothing(payload)}
}
