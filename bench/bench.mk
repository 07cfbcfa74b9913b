##@ Benchmarks
# See docs/benchmarks.md.

MODULES += bench

.PHONY: bench bench-hot bench-peers bench-scale soak

bench: build ## Measure clusters, failover, storage and Varve's other features (BENCH_FLAGS=-help)
	cd bench && go run ./features -varve ../bin/varve $(BENCH_FLAGS)

bench-hot: ## Run the Go benchmarks of the hot paths, which report allocations
	go test -run '^$$' -bench . -benchmem -p 1 ./internal/server ./internal/batch ./internal/pulsarwire ./internal/loop ./bookie/stream ./bookie/internal/index

bench-peers: build ## Measure Varve beside its limit, Pulsar, Kafka, JetStream and RabbitMQ (BENCH_FLAGS=-help)
	cd bench && go run ./peers -varve ../bin/varve $(BENCH_FLAGS)

bench-scale: build ## Measure many topics, connections and subscriptions, cold backlogs and growth (BENCH_FLAGS=-help)
	cd bench && go run ./scale -varve ../bin/varve $(BENCH_FLAGS)

soak: build ## Publish and consume at full rate for 20 minutes, and check that nothing keeps growing
	cd bench && go run ./scale -varve ../bin/varve -soak $(BENCH_FLAGS)
