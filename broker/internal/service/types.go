package service

import (
	"github.com/varve-io/varve/broker/internal/dispatch"
	"github.com/varve-io/varve/broker/internal/ownership"
	"github.com/varve-io/varve/broker/internal/topic"
)

// What fronts see of the layers below. Each is described where it is declared.
//
//revive:disable:exported
type (
	Owner = ownership.Owner
	Topic = topic.Topic
	About = topic.About

	Producer     = topic.Producer
	OpenProducer = topic.OpenProducer
	Access       = topic.Access
	Admission    = topic.Admission

	Consumer         = topic.Consumer
	Subscribe        = topic.Subscribe
	SubscriptionType = dispatch.Type
	KeyRange         = dispatch.KeyRange
	Delivery         = dispatch.Delivery
	Start            = topic.Start
	Ack              = topic.Ack
	Acks             = topic.Acks
	Position         = topic.Position

	Stats             = topic.Stats
	ProducerStats     = topic.ProducerStats
	SubscriptionStats = topic.SubscriptionStats
	ConsumerStats     = topic.ConsumerStats
	Traffic           = topic.Traffic
)

// The subscription types, and the kinds of access for producers.
const (
	Exclusive = dispatch.Exclusive
	Shared    = dispatch.Shared
	Failover  = dispatch.Failover
	KeyShared = dispatch.KeyShared

	SharedAccess    = topic.SharedAccess
	ExclusiveAccess = topic.ExclusiveAccess
	AwaitedAccess   = topic.AwaitedAccess
	SeizedAccess    = topic.SeizedAccess
)
