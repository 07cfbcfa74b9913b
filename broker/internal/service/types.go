package service

import (
	"github.com/varve-io/varve/broker/internal/access"
	"github.com/varve-io/varve/broker/internal/dispatch"
	"github.com/varve-io/varve/broker/internal/history"
	"github.com/varve-io/varve/broker/internal/ownership"
	"github.com/varve-io/varve/broker/internal/repair"
	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/broker/internal/txn"
)

// What fronts see of the layers below. Each is described where it is declared.
//
//revive:disable:exported
type (
	Principal = access.Principal
	Action    = access.Action
	Request   = access.Request

	Owner  = ownership.Owner
	Bundle = ownership.Range
	Topic  = topic.Topic
	About  = topic.About

	Producer     = topic.Producer
	OpenProducer = topic.OpenProducer
	Access       = topic.Access
	Numbering    = topic.Numbering
	Admission    = topic.Admission
	RemoteAcks   = topic.RemoteAcks

	Consumer         = topic.Consumer
	Subscribe        = topic.Subscribe
	SubscriptionType = dispatch.Type
	KeyRange         = dispatch.KeyRange
	Delivery         = dispatch.Delivery
	Start            = topic.Start
	Ack              = topic.Ack
	Acks             = topic.Acks
	Position         = topic.Position
	Declaration      = topic.Declaration

	Stats             = topic.Stats
	ProducerStats     = topic.ProducerStats
	SubscriptionStats = topic.SubscriptionStats
	ConsumerStats     = topic.ConsumerStats
	LinkStats         = topic.LinkStats
	Traffic           = topic.Traffic
	OffloadStatus     = topic.OffloadStatus

	Transaction = txn.Info
	Participant = txn.Participant
	Outcome     = topic.Outcome

	Period = history.Period

	RepairStatus = repair.Status
	Gap          = repair.Gap
)

// The actions, the subscription types, the numberings and kinds of access of producers, and the outcomes of transactions.
const (
	Connect    = access.Connect
	Look       = access.Look
	Produce    = access.Produce
	Consume    = access.Consume
	Create     = access.Create
	Administer = access.Administer
	Operate    = access.Operate

	Exclusive = dispatch.Exclusive
	Shared    = dispatch.Shared
	Failover  = dispatch.Failover
	KeyShared = dispatch.KeyShared

	ByPolicy   = topic.ByPolicy
	Rising     = topic.Rising
	Contiguous = topic.Contiguous

	SharedAccess    = topic.SharedAccess
	ExclusiveAccess = topic.ExclusiveAccess
	AwaitedAccess   = topic.AwaitedAccess
	SeizedAccess    = topic.SeizedAccess

	Undecided = topic.Undecided
	Committed = topic.Committed
	Aborted   = topic.Aborted
)

// PeriodLength is that of each Period.
const PeriodLength = history.Every

// ErrOver is described where it is declared.
var ErrOver = topic.ErrOver
