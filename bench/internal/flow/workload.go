package flow

// Workload is a way to use one topic.
type Workload struct {
	// Name is for -only and for files, and Title for tables.
	Name, Title  string
	PayloadBytes int
	Batched      bool
	// Live has a consumer take the messages as they are published.
	Live bool
}

// The workloads on which servers, and clients, are compared.
var (
	Publish100B      = Workload{Name: "publish-100b-batched", Title: "100 B batched", PayloadBytes: 100, Batched: true}
	Publish1K        = Workload{Name: "publish-1k-batched", Title: "1 KiB batched", PayloadBytes: 1024, Batched: true}
	PublishUnbatched = Workload{Name: "publish-1k-unbatched", Title: "1 KiB unbatched", PayloadBytes: 1024}
	Live100B         = Workload{Name: "live-100b-batched", Title: "100 B batched, live consumer", PayloadBytes: 100, Batched: true, Live: true}
	Live1K           = Workload{Name: "live-1k-batched", Title: "1 KiB batched, live consumer", PayloadBytes: 1024, Batched: true, Live: true}
	LiveUnbatched    = Workload{Name: "live-1k-unbatched", Title: "1 KiB unbatched, live consumer", PayloadBytes: 1024, Live: true}
	Drain            = Workload{Name: "drain-1k", Title: "1 KiB, draining a backlog", PayloadBytes: 1024, Batched: true}
	Latency          = Workload{Name: "latency-1k", Title: "1 KiB at a fixed rate", PayloadBytes: 1024, Live: true}

	// FlatOut are those that publish as fast as they can.
	FlatOut = []Workload{Publish100B, Publish1K, PublishUnbatched, Live100B, Live1K, LiveUnbatched}
)
