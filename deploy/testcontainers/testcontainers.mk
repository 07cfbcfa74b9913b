# The image that stands in for Pulsar's; see docs/testcontainers.md. It comes after deploy/stack.mk.

MODULES += deploy/testcontainers test/deploy

PULSAR_IMAGE_NAME ?= $(STACK_IMAGE)-pulsar
pulsar_root := $(IMAGE_CONTEXT)/pulsar-root

.PHONY: image-pulsar test-testcontainers conformance-containers

image-pulsar: image ## Build varve:dev-pulsar, which stands in for Pulsar's image in tests; needs Docker
	@mkdir -p $(pulsar_root)/bin $(pulsar_root)/tmp $(pulsar_root)/pulsar/bin $(pulsar_root)/pulsar/conf $(pulsar_root)/pulsar/data
	arch=$$(docker version --format '{{.Server.Arch}}') && \
	CGO_ENABLED=0 GOOS=linux GOARCH=$$arch go -C deploy/testcontainers build -ldflags '-s -w' -o '$(abspath $(pulsar_root))/pulsar/bin/pulsar' .
	@cp deploy/testcontainers/standalone.conf $(pulsar_root)/pulsar/conf/
	@for name in apply-config-from-env.py pulsar-admin pulsar-client; do ln -sf pulsar $(pulsar_root)/pulsar/bin/$$name; done
	@for name in bash sh; do ln -sf ../pulsar/bin/pulsar $(pulsar_root)/bin/$$name; done
	@chmod -R a+rX $(pulsar_root)
	docker build --quiet --file deploy/Dockerfile --target pulsar --tag $(PULSAR_IMAGE_NAME) $(IMAGE_CONTEXT)

test-testcontainers: image-pulsar ## Test that image with Testcontainers' Pulsar module; needs Docker
	go -C deploy/testcontainers test ./...
	go -C test/deploy test -count=1 ./testcontainers -image $(PULSAR_IMAGE_NAME)

conformance-containers: image-pulsar ## Run the tests of pulsar-client-go that start a container, on that image; needs Docker
	$(RUN_CONFORMANCE) -image $(PULSAR_IMAGE_NAME) $(CONFORMANCE_FLAGS)
