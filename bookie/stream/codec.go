package stream

import (
	"fmt"
	"slices"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/varve-io/varve/internal/grpcwire"
	"github.com/varve-io/varve/internal/pb/bookiepb"
)

// The fields that lead to an entry's data.
const (
	fieldCalls, fieldAdd, fieldAdded = 1, 2, 1
	fieldResults, fieldRead          = 1, 4
	fieldData                        = 6
)

// codec sends large entries without copying them, and receives all of a message into one buffer.
// It uses up the message that it encodes.
type codec struct{ grpcwire.Codec }

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	switch message := v.(type) {
	case *bookiepb.ExchangeRequest:
		if slices.ContainsFunc(message.GetCalls(), func(call *bookiepb.Call) bool { return hasLarge(call.GetAdd().GetEntries()) }) {
			v = gatherCalls(message.GetCalls())
		}
	case *bookiepb.ExchangeResponse:
		if slices.ContainsFunc(message.GetResults(), func(result *bookiepb.Result) bool { return hasLarge(result.GetEntries()) }) {
			v = gatherResults(message.GetResults())
		}
	}
	return c.Codec.Marshal(v)
}

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	message, ok := v.(grpcwire.Message)
	if !ok {
		return fmt.Errorf("cannot decode a %T", v)
	}
	return c.Codec.Unmarshal(data, grpcwire.Shared{Message: message})
}

func hasLarge(entries []*bookiepb.Entry) bool {
	return slices.ContainsFunc(entries, func(e *bookiepb.Entry) bool { return grpcwire.IsLarge(e.GetData()) })
}

func gatherCalls(calls []*bookiepb.Call) *grpcwire.Gathered {
	g := &grpcwire.Gathered{}
	for _, call := range calls {
		g.Open(fieldCalls, call.SizeVT())
		add := call.GetAdd()
		if add == nil {
			g.Fields(call)
			continue
		}
		call.Operation = nil
		g.Fields(call)
		g.Open(fieldAdd, add.SizeVT())
		gatherEntries(g, fieldAdded, &add.Entries)
		g.Fields(add)
	}
	return g
}

func gatherResults(results []*bookiepb.Result) *grpcwire.Gathered {
	g := &grpcwire.Gathered{}
	for _, result := range results {
		g.Open(fieldResults, result.SizeVT())
		gatherEntries(g, fieldRead, &result.Entries)
		g.Fields(result)
	}
	return g
}

// gatherEntries takes them out of their message.
func gatherEntries(g *grpcwire.Gathered, field protowire.Number, entries *[]*bookiepb.Entry) {
	for _, e := range *entries {
		g.Open(field, e.SizeVT())
		g.TakePayload(fieldData, &e.Data)
		g.Fields(e)
	}
	*entries = nil
}
