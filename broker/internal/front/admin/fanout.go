package admin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/varve-io/varve/internal/names"
)

const (
	// parallelTopics bounds the topics or partitions that one call works on at a time.
	parallelTopics    = 16
	maxPeerReplyBytes = 64 << 20
)

// fanOut is one call on each partition of a topic.
type fanOut[T any] struct {
	// here answers for a partition of this broker's. Another's gets the call itself, with the partition's name.
	here func(names.Topic) (T, error)
	// excused is a status that fails the call only if every partition gives it. It
	// lets a call that was cut short be repeated.
	excused int
	// first is the partition to begin with.
	first uint32
}

func (f fanOut[T]) one(rs routes, c call, topic names.Topic) (T, error) {
	return byOwner(rs, c, topic,
		func() (T, error) { return f.here(topic) },
		func(address string) (T, error) { return askPeer[T](rs, c, address, topic) })
}

// gather returns the partitions' answers in order. It stops at the first failure.
func (f fanOut[T]) gather(rs routes, c call, count uint32) ([]T, error) {
	answers, excuses := make([]T, count), make([]error, count)
	group, ctx := errgroup.WithContext(c.Context())
	group.SetLimit(parallelTopics)
	for index := int32(f.first); index < int32(count) && ctx.Err() == nil; index++ {
		partition := partitionOf(c.topic, int(index))
		group.Go(func() (err error) {
			answers[index], err = f.one(rs, c, partition)
			if err != nil && statusOf(err) == f.excused {
				excuses[index] = err
			} else if err != nil {
				return fmt.Errorf("partition %d: %w", index, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if !slices.Contains(excuses, nil) {
		return nil, excuses[0]
	}
	return answers, c.Context().Err()
}

// answer serves a plain topic at its owner, and a partitioned one by merging its partitions' answers.
func (f fanOut[T]) answer(rs routes, c call, merge func([]T) any) (any, error) {
	count, err := rs.partitionsOf(c)
	if err != nil {
		return nil, err
	}
	if count == 0 {
		return rs.atOwner(c, c.topic, func() (any, error) { return f.here(c.topic) })
	}
	answers, err := f.gather(rs, c, count)
	if err != nil {
		return nil, err
	}
	return merge(answers), nil
}

// onEach makes one call on each of some topics, less those that have gone or lack the subscription.
func (rs routes) onEach(c call, topics []names.Topic, here func(names.Topic) (any, error)) error {
	group, ctx := errgroup.WithContext(c.Context())
	group.SetLimit(parallelTopics)
	for i := 0; i < len(topics) && ctx.Err() == nil; i++ {
		group.Go(func() error {
			_, err := fanOut[any]{here: here}.one(rs, c, topics[i])
			if err != nil && statusOf(err) != http.StatusNotFound {
				return fmt.Errorf("%v: %w", topics[i], err)
			}
			return nil
		})
	}
	return cmp.Or(group.Wait(), c.Context().Err())
}

// noContent merges answers that have no body.
func noContent([]any) any { return nil }

func mergeMaps[V any](each []map[string]V) any {
	all := map[string]V{}
	for _, part := range each {
		maps.Copy(all, part)
	}
	return all
}

func partitionOf(topic names.Topic, index int) names.Topic {
	partition, _ := topic.PartitionName(int32(index)) // It was checked at creation.
	return partition
}

func askPeer[T any](rs routes, c call, address string, topic names.Topic) (answer T, err error) {
	path := fmt.Sprintf("/admin/v2/%s/%s/%s/%s", topic.Domain(), topic.NamespacePath(), url.PathEscape(topic.Local), c.action)
	return askBroker[T](rs, c, address, strings.TrimSuffix(path, "/")+"?"+c.URL.Query().Encode())
}

// askBroker makes the call at another path of another broker.
func askBroker[T any](rs routes, c call, address, pathAndQuery string) (answer T, err error) {
	request, err := http.NewRequestWithContext(c.Context(), c.Method, "http://"+address+pathAndQuery, bytes.NewReader(c.body))
	if err != nil {
		return answer, err
	}
	rs.vouch(c, request.Header)
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Client{Transport: rs.peers}).Do(request)
	if err != nil {
		return answer, fmt.Errorf("cannot pass the call on to %s: %w", address, err)
	}
	defer func() { _ = response.Body.Close() }()
	body := json.NewDecoder(io.LimitReader(response.Body, maxPeerReplyBytes))
	switch response.StatusCode {
	case http.StatusNoContent:
		return answer, nil
	case http.StatusOK:
		if err := body.Decode(&answer); err != nil {
			return answer, fmt.Errorf("cannot read the answer of %s: %w", address, err)
		}
		return answer, nil
	}
	refused := &statusError{status: response.StatusCode}
	if body.Decode(refused) != nil || refused.Reason == "" {
		return answer, fmt.Errorf("%s answered %s", address, response.Status)
	}
	return answer, refused
}
