package rpc_test

import (
	"math"
	"runtime"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/testkit"
	pb "github.com/varve-io/varve/proto/varve/v1"
)

type appending = grpc.BidiStreamingClient[pb.AppendRequest, pb.AppendResponse]

func (r *rig) append(attach *pb.Attach) (appending, *pb.AppendResponse, error) {
	stream := must(r.Append(r.ctx))
	testkit.Must(r.t, stream.Send(&pb.AppendRequest{Open: &pb.OpenAppend{Attach: attach, Producer: "p", Numbering: pb.Numbering_NUMBERING_CONTIGUOUS}}))
	opened, err := stream.Recv()
	return stream, opened, err
}

func entryOf(first, last int64) *pb.AppendEntry {
	builder := batch.Builder{Producer: "p"}
	for _, payload := range testkit.Numbered(int(first), int(last+1)) {
		builder.Add(&batch.Message{Payload: []byte(payload)})
	}
	return &pb.AppendEntry{FirstSequence: first, LastSequence: last, Payload: builder.Seal(first, 1, nil)}
}

func TestSequencesAreContiguous(t *testing.T) {
	r := start(t)
	damaged := entryOf(4, 4)
	damaged.Payload[len(damaged.GetPayload())-1]++
	for attempt, c := range []struct {
		entry         *pb.AppendEntry
		code          codes.Code
		reason, words string
	}{
		{entryOf(5, 5), codes.FailedPrecondition, "OUT_OF_SEQUENCE", "would leave a gap"},
		{entryOf(3, 4), codes.FailedPrecondition, "OUT_OF_SEQUENCE", "only a part"},
		{&pb.AppendEntry{FirstSequence: 4, LastSequence: 9, Payload: entryOf(4, 4).GetPayload()}, codes.InvalidArgument, "INVALID", "of 1 messages"},
		{damaged, codes.InvalidArgument, "INVALID", "checksum"},
		{&pb.AppendEntry{Payload: make([]byte, 6<<20)}, codes.InvalidArgument, "TOO_LARGE", "the limit is"},
	} {
		stream, opened, err := r.append(&pb.Attach{Topic: "t"})
		testkit.Must(t, err)
		wantSame(t, opened.GetOpened().GetLastSequence(), min(int64(attempt), 1)*4-1)
		testkit.Must(t, stream.Send(&pb.AppendRequest{Entries: []*pb.AppendEntry{entryOf(0, 1), entryOf(2, 3), c.entry, entryOf(4, 4)}}))
		receipts := 0
		for err == nil {
			var response *pb.AppendResponse
			response, err = stream.Recv()
			receipts += len(response.GetStored())
		}
		wantSame(t, receipts, 2)
		wantStatus(t, err, c.code, c.reason, c.words)
	}
	wantSame(t, payloadsOf(r.readAll()), testkit.Numbered(0, 4))
}

func TestOnlyALaterStreamOfAnInstanceTakesItsPlace(t *testing.T) {
	r := start(t)
	open := func(attach *pb.Attach) error {
		_, _, err := r.append(attach)
		return err
	}
	first, _, err := r.append(&pb.Attach{Topic: "t", Instance: "i", Attempt: 2})
	testkit.Must(t, err)
	wantStatus(t, open(&pb.Attach{Topic: "t", Instance: "other", Attempt: 9}), codes.FailedPrecondition, "BUSY", `"p"`)
	wantStatus(t, open(&pb.Attach{Topic: "t", Instance: "i", Attempt: 1}), codes.Unavailable, "UNAVAILABLE retry", "later stream")
	wantStatus(t, open(&pb.Attach{Topic: "t", Instance: "i", Attempt: 3, ClusterTag: "another"}), codes.FailedPrecondition, "WRONG_CLUSTER", "another cluster")
	wantStatus(t, open(nil), codes.InvalidArgument, "INVALID", "must open")
	testkit.Must(t, open(&pb.Attach{Topic: "t", Instance: "i", Attempt: 3, ClusterTag: must(r.Lookup(r.ctx, &pb.LookupRequest{Topic: "t"})).GetClusterTag()}))
	wantStatus(t, errOf(first.Recv()), codes.Unavailable, "UNAVAILABLE retry", "later stream")
}

func TestAStreamThatIsCutOffSaysIfItsEntriesMayBeStored(t *testing.T) {
	r, attempt, receipts := start(t), uint64(0), 0
	open := func() appending {
		attempt++
		stream := must(r.Append(r.ctx))
		testkit.Must(t, stream.Send(&pb.AppendRequest{Open: &pb.OpenAppend{Attach: &pb.Attach{Topic: "t", Instance: "i", Attempt: attempt}}}))
		must(stream.Recv())
		return stream
	}
	testkit.Eventually(t, "one is cut off with entries under way", func() bool {
		stream := open()
		go func() {
			for request := (&pb.AppendRequest{Entries: []*pb.AppendEntry{entryOf(0, 0)}}); stream.Send(request) == nil; {
				runtime.Gosched()
			}
		}()
		response, err := stream.Recv()
		for open(); err == nil; response, err = stream.Recv() {
			receipts += len(response.GetStored())
		}
		if status.Code(err) == codes.Unavailable {
			wantSame(t, len(r.readAll()), receipts)
			return false
		}
		wantStatus(t, err, codes.Unknown, "OUTCOME_UNKNOWN", "may be stored: a later stream")
		return true
	})
}

func TestByteCreditBoundsAReceiver(t *testing.T) {
	r := start(t)
	r.publish("0")
	r.publish("1")
	stream := must(r.Receive(r.ctx))
	testkit.Must(t, stream.Send(&pb.ReceiveRequest{Open: &pb.OpenReceive{Attach: &pb.Attach{Topic: "t"}, Subscription: "s", Start: earliest}, MessageCredit: 10, ByteCredit: 1}))
	must(stream.Recv())
	wantSame(t, len(must(stream.Recv()).GetEntries()), 1)
	testkit.Must(t, stream.Send(&pb.ReceiveRequest{Receipt: 1}))
	response := must(stream.Recv())
	wantSame(t, [2]int{len(response.GetEntries()), len(response.GetReceipts())}, [2]int{0, 1})
	testkit.Must(t, stream.Send(&pb.ReceiveRequest{MessageCredit: math.MaxInt32}))
	wantStatus(t, errOf(stream.Recv()), codes.InvalidArgument, "INVALID", "overflowed")
}

// Otherwise a producer would take another's message for one of its own that was lost.
func TestInstancesOfOneNameHaveTheirOwnNumbers(t *testing.T) {
	r := start(t)
	for _, c := range []struct {
		instance string
		last     int64
	}{{"old", -1}, {"new", -1}, {"old", 1}} {
		stream, opened, err := r.append(&pb.Attach{Topic: "t", Instance: c.instance})
		testkit.Must(t, err)
		wantSame(t, opened.GetOpened().GetLastSequence(), c.last)
		testkit.Must(t, stream.Send(&pb.AppendRequest{Entries: []*pb.AppendEntry{entryOf(0, 1)}}))
		testkit.Must(t, stream.CloseSend())
		for err == nil {
			_, err = stream.Recv()
		}
	}
	wantSame(t, payloadsOf(r.readAll()), []string{"0", "1", "0", "1"})
}
