package client

import (
	"github.com/varve-io/varve/internal/names"
)

// partition is one of a topic's, or a topic that has none.
type partition struct {
	path  string
	index int32
}

func parseTopic(text string) (names.Topic, error) {
	topic, err := names.ParseTopic(text)
	if err != nil {
		return topic, invalid("%v", err)
	}
	return topic, nil
}

// partitionsOf leaves out so many that the caller has.
func partitionsOf(topic names.Topic, count uint32, has int) (more []partition) {
	if count == 0 && has == 0 {
		_, index, _ := topic.Partition()
		return []partition{{topic.String(), index}}
	}
	for index := int32(has); index < int32(count); index++ {
		name, _ := topic.PartitionName(index) // The server has checked it.
		more = append(more, partition{name.String(), index})
	}
	return more
}
