package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"sync"
)

// Table keeps the latest payload of each key of a topic in memory, and follows the topic. Its payloads must not be changed.
type Table struct {
	reader  *Reader
	config  tableConfig
	running sync.WaitGroup

	mu     sync.RWMutex
	values map[string][]byte
}

// TableOption configures a Table.
type TableOption func(*tableConfig)

type tableConfig struct{ onChange func(*Delivery) }

// OnChange is called after the table has taken each value or tombstone, from the first on and one at a time. It must not close the table.
func OnChange(call func(*Delivery)) TableOption { return func(c *tableConfig) { c.onChange = call } }

// Table reads a topic compacted, and returns once it has all that was there. It ignores messages with no key, and fails at one that it cannot decode.
func (c *Client) Table(ctx context.Context, topic string, options ...TableOption) (t *Table, err error) {
	t = &Table{values: map[string][]byte{}}
	for _, option := range options {
		option(&t.config)
	}
	if t.reader, err = c.Reader(ctx, topic, Earliest(), ReadCompacted()); err != nil {
		return nil, err
	} else if err := t.read(ctx); !errors.Is(err, io.EOF) {
		t.reader.Close()
		return nil, err
	}
	consumer := t.reader.consumer
	consumer.followOn()
	t.running.Add(1)
	c.start(func() {
		defer t.running.Done()
		// The end of a terminated topic is no failure.
		if err := t.read(consumer.life); !errors.Is(err, io.EOF) {
			consumer.end(err)
		}
	})
	return t, nil
}

func (t *Table) read(ctx context.Context) error {
	for {
		d, err := t.reader.Receive(ctx)
		switch {
		case err != nil:
			return err
		case d.Undecodable != nil:
			return fmt.Errorf("a table cannot read message %v of %v: %w", d.ID, t.reader.consumer.topic, d.Undecodable)
		case d.Key == "":
			continue
		}
		t.mu.Lock()
		if d.IsTombstone() {
			delete(t.values, d.Key)
		} else {
			t.values[d.Key] = slices.Clone(d.Payload) // Or it would keep its whole batch.
		}
		t.mu.Unlock()
		if t.config.onChange != nil {
			t.config.onChange(d)
		}
	}
}

// Get returns a key's payload.
func (t *Table) Get(key string) (payload []byte, found bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	payload, found = t.values[key]
	return payload, found
}

// Len is how many keys it has.
func (t *Table) Len() int {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return len(t.values)
}

// All yields the keys and payloads that it has now, in no order.
func (t *Table) All() iter.Seq2[string, []byte] {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return maps.All(maps.Clone(t.values))
}

// Err is why it no longer follows the topic, or nil. It keeps what it had.
func (t *Table) Err() error { return t.reader.consumer.Err() }

// Close stops following the topic.
func (t *Table) Close() {
	t.reader.Close()
	t.running.Wait()
}
