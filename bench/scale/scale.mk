.PHONY: bench-scale soak

bench-scale: build ## Measure many topics, connections and subscriptions, cold backlogs and growth (BENCH_FLAGS=-help)
	cd bench && go run ./scale -varve ../bin/varve $(BENCH_FLAGS)

soak: build ## Publish and consume at full rate for 20 minutes, and check that nothing keeps growing
	cd bench && go run ./scale -varve ../bin/varve -soak $(BENCH_FLAGS)
