package admin

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/schema"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

const (
	// This is for trying things out. A program uses a client.
	maxPublishedBytes = 1 << 20
	publishWithin     = 20 * time.Second
)

// Publisher does what the gRPC API's Publish does, for a caller that has been authenticated with some credentials. It fails with a refusal.
type Publisher func(ctx context.Context, who service.Principal, authorization string, request *varvev1.PublishRequest) (*varvev1.PublishResponse, error)

func (rs routes) publishRoutes() []route {
	return []route{{
		pattern: "POST " + topicPath + "/messages", needs: service.Produce, summary: "Publish one message, which must fit the topic's schema",
		answer: rs.publish, takes: postedMessage{}, gives: messageID{}, maxBodyBytes: maxPublishedBytes,
	}}
}

// postedMessage has its payload in base64.
type postedMessage struct {
	Payload     []byte            `json:"payload"`
	Key         string            `json:"key"`
	Properties  map[string]string `json:"properties"`
	DelayMillis uint32            `json:"delayMillis"`
}

func (rs routes) publish(c call) (any, error) {
	var posted postedMessage
	_, err := rs.partitionsOf(c)
	if err := cmp.Or(err, c.needStrictly(&posted, "a JSON object with a payload in base64, and any key, properties and delayMillis")); err != nil {
		return nil, err
	} else if rs.Publish == nil {
		return nil, refusal.New(refusal.Unsupported, "this broker cannot publish over HTTP")
	}
	message := &varvev1.Message{Payload: posted.Payload, Key: posted.Key, Properties: posted.Properties}
	if posted.DelayMillis > 0 {
		message.DeliverAt = timestamppb.New(time.Now().Add(time.Duration(posted.DelayMillis) * time.Millisecond))
	}
	request := &varvev1.PublishRequest{Topic: c.topic.String(), Messages: []*varvev1.Message{message}}
	if err := rs.nameSchema(c, request); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(c.Context(), publishWithin)
	defer cancel()
	response, err := rs.Publish(ctx, c.who, c.Header.Get("Authorization"), request)
	if err != nil {
		return nil, err
	}
	id := response.GetIds()[0]
	return messageID{LedgerID: entry.LedgerID(id.GetLedger()), EntryID: id.GetEntry(), PartitionIndex: id.GetPartition()}, nil
}

// nameSchema refuses a message that the topic's consumers could not decode.
func (rs routes) nameSchema(c call, request *varvev1.PublishRequest) error {
	live, err := rs.service.Schemas(c.Context(), c.who, c.topic)
	if err != nil || len(live) == 0 {
		return err
	}
	latest, message := live[len(live)-1], request.GetMessages()[0]
	err = rs.service.CheckMessage(c.Context(), latest.Info, schema.Message{Payload: message.GetPayload(), Key: message.GetKey()})
	if refusal.KindOf(err) == refusal.InvalidSchema {
		return refuse(http.StatusUnprocessableEntity, "the payload does not fit version %d of the topic's %v schema: %v", latest.Number, latest.Type, err)
	} else if err != nil {
		return err
	}
	request.Encoding = &varvev1.PublishRequest_SchemaVersion{SchemaVersion: latest.Number}
	return nil
}
