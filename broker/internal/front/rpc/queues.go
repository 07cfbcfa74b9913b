package rpc

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"google.golang.org/grpc"

	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/queuewire"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

func settingsOf(q *varvev1.Queue) (*queue.Settings, error) {
	settings, err := queuewire.FromProto(q)
	if err != nil {
		return nil, invalid("%v", err)
	}
	return settings, nil
}

func propertiesOf(q *varvev1.Queue) (map[string]string, error) {
	settings, err := settingsOf(q)
	if settings == nil {
		return nil, err
	}
	return settings.Properties(), nil
}

func (s adminService) GetQueue(ctx context.Context, request *varvev1.GetQueueRequest) (*varvev1.GetQueueResponse, error) {
	var shown queuewire.Shown
	if err := s.call(ctx, http.MethodGet, subscriptionRoute(request.GetTopic(), request.GetSubscription()).and("/queue"), nil, &shown); err != nil {
		return nil, err
	}
	settings, err := shown.Queue.Parse()
	return &varvev1.GetQueueResponse{Queue: queuewire.ProtoOf(settings)}, err
}

func (s adminService) SetQueue(ctx context.Context, request *varvev1.SetQueueRequest) (*varvev1.SetQueueResponse, error) {
	to := subscriptionRoute(request.GetTopic(), request.GetSubscription()).and("/queue")
	settings, err := settingsOf(request.GetQueue())
	if err != nil {
		return nil, err
	} else if settings == nil {
		return &varvev1.SetQueueResponse{}, s.call(ctx, http.MethodDelete, to, nil, nil)
	}
	return &varvev1.SetQueueResponse{}, s.call(ctx, http.MethodPut, to, queuewire.JSONOf(settings), nil)
}

func (s adminService) Bind(ctx context.Context, request *varvev1.BindRequest) (*varvev1.BindResponse, error) {
	change := queuewire.Rebind{Add: queuewire.BindingsFromProto(request.GetAdd()), Remove: queuewire.BindingsFromProto(request.GetRemove())}
	return &varvev1.BindResponse{}, s.call(ctx, http.MethodPost, subscriptionRoute(request.GetTopic(), request.GetSubscription()).and("/bindings"), change, nil)
}

func (s adminService) follow(ctx context.Context, method string, to route, query url.Values, limit int64, each func(queuewire.Page, *varvev1.Progress) error) error {
	if limit < 0 {
		return invalid("the limit cannot be negative")
	}
	return queuewire.Follow(query, limit, func(query url.Values) (page queuewire.Page, err error) {
		return page, s.call(ctx, method, to.and("?%s", query.Encode()), nil, &page)
	}, func(p queuewire.Page) error {
		return each(p, &varvev1.Progress{Partition: p.Partition, Partitions: p.Partitions, ScannedBytes: p.ScannedBytes, LeftBytes: p.LeftBytes})
	})
}

func (s adminService) Redrive(request *varvev1.RedriveRequest, stream grpc.ServerStreamingServer[varvev1.RedriveResponse]) error {
	to := subscriptionRoute(request.GetTopic(), request.GetSubscription()).and("/redrive")
	query := url.Values{"deadLetter": {request.GetDeadLetter()}, "from": {request.GetFrom()}}
	return s.follow(stream.Context(), http.MethodPost, to, query, request.GetLimit(), func(page queuewire.Page, progress *varvev1.Progress) error {
		return stream.Send(&varvev1.RedriveResponse{Returned: page.Returned, Progress: progress})
	})
}

func (s adminService) Find(request *varvev1.FindRequest, stream grpc.ServerStreamingServer[varvev1.FindResponse]) error {
	search := queuewire.Search{Key: request.Key, Conditions: queuewire.ConditionsFromProto(request.GetConditions())}
	since, sinceErr := millisOf("since", request.GetSince())
	until, untilErr := millisOf("until", request.GetUntil())
	if err := cmp.Or(sinceErr, untilErr); err != nil {
		return err
	}
	if search.Since = time.UnixMilli(since); request.GetUntil() != nil {
		search.Until = time.UnixMilli(until)
	}
	to := topicRoute(v2, request.GetTopic()).and("/find")
	return s.follow(stream.Context(), http.MethodGet, to, search.Query(), request.GetLimit(), func(page queuewire.Page, progress *varvev1.Progress) error {
		response := &varvev1.FindResponse{Progress: progress, SealedBatches: page.Sealed}
		for _, found := range page.Found {
			response.Found = append(response.Found, foundOf(found))
		}
		return stream.Send(response)
	})
}

func foundOf(f queuewire.Found) *varvev1.Found {
	found := &varvev1.Found{
		Id:      &varvev1.MessageId{Ledger: f.Ledger, Entry: f.Entry, Partition: f.Partition, BatchIndex: f.Index, BatchSize: f.BatchSize},
		Message: &varvev1.Message{Payload: f.Payload, Key: f.Key, Properties: f.Properties}, PayloadBytes: f.PayloadBytes, StoreTime: timestampOf(time.UnixMilli(f.StoredMillis)),
	}
	for _, s := range f.Standings {
		standing := &varvev1.Standing{
			Subscription: s.Subscription, State: varvev1.MessageState(varvev1.MessageState_value["MESSAGE_STATE_"+strings.ToUpper(s.State)]), Consumer: s.Consumer, Failures: s.Failures,
		}
		if found.Standings = append(found.Standings, standing); s.UntilMillis != 0 {
			standing.Until = timestampOf(time.UnixMilli(s.UntilMillis))
		}
	}
	return found
}
