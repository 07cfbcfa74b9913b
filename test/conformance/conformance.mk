MODULES += test/conformance

.PHONY: conformance conformance-ci

RUN_CONFORMANCE = cd test/conformance && go run . -logs ../../.cache/conformance

conformance: build ## Run pulsar-client-go's own tests against Varve (CONFORMANCE_FLAGS=-help)
	$(RUN_CONFORMANCE) $(CONFORMANCE_FLAGS)

conformance-ci: build ## Test the runner, and run a fixed eighth of those tests
	cd test/conformance && go test ./...
	$(RUN_CONFORMANCE) -slice 1/8 $(CONFORMANCE_FLAGS)
