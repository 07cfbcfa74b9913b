##@ Containers and deployment
# The image and the Compose stack; see docs/compose.md.

MODULES += deploy/caroots

COMPOSE ?= $(shell docker compose version >/dev/null 2>&1 && echo docker compose || echo docker-compose)
STACK_IMAGE ?= varve:dev
export STACK_IMAGE

stack = $(COMPOSE) -f deploy/compose.yaml
# Two runs of make at once need a directory each.
IMAGE_CONTEXT ?= .cache/image

.PHONY: image up up-geo up-monitoring down test-stack test-stack-ci

# The binary is for the daemon's machine, which on macOS is not this one.
# chmod is for a strict umask, since the image's user does not own the files.
image: ## Build the container image, varve:dev; needs Docker
	@mkdir -p $(IMAGE_CONTEXT)/data
	arch=$$(docker version --format '{{.Server.Arch}}') && \
	CGO_ENABLED=0 GOOS=linux GOARCH=$$arch go build $(STAMP) -ldflags '-s -w' -o $(IMAGE_CONTEXT)/ ./cmd/varve ./deploy/gateway ./deploy/makebucket && \
	go run ./deploy/dist -notices -platforms linux/$$arch > $(IMAGE_CONTEXT)/THIRD-PARTY-NOTICES.txt
	go -C deploy/caroots run . > $(IMAGE_CONTEXT)/ca-certificates.crt
	@chmod -R a+rX $(IMAGE_CONTEXT)
	docker build --quiet --file deploy/Dockerfile --target varve --tag $(STACK_IMAGE) $(IMAGE_CONTEXT)
	docker build --quiet --file deploy/Dockerfile --target gateway --tag $(STACK_IMAGE)-gateway $(IMAGE_CONTEXT)
	docker build --quiet --file deploy/Dockerfile --target makebucket --tag $(STACK_IMAGE)-makebucket $(IMAGE_CONTEXT)

up: image ## Start a cluster in containers, and wait until it is healthy; needs Docker Compose
	$(stack) up --detach --wait --wait-timeout 120
	@set -e; compose='$(stack)'; \
	pulsar=$$($$compose port gateway 6650); http=$$($$compose port gateway 8080); grpc=$$($$compose port gateway 6660); \
	printf '%s\n' '' 'The cluster is ready.' '' \
	  "  Pulsar           pulsar://$$pulsar" \
	  "  HTTP             http://$$http" \
	  "  gRPC             $$grpc" \
	  "  In its network   pulsar://broker:6650, http://broker:8080 and broker:6660" \
	  '' 'Try it:' \
	  "  echo hello | $$compose run --rm -T client produce greetings" \
	  "  $$compose run --rm client consume greetings --from earliest --exit-at-end"

# link is run apart, since --wait takes a container that exits for a failure.
up-geo: image ## Start two linked clusters in containers, east and west; needs Docker Compose
	$(stack) up --detach --wait --wait-timeout 120 east west
	$(stack) run --rm -T link
	@set -e; compose='$(stack)'; \
	printf '%s\n' '' 'The clusters are ready, and public/default is replicated both ways.' ''; \
	for cluster in east west; do \
	  pulsar=$$($$compose port $$cluster 6650); http=$$($$compose port $$cluster 8080); grpc=$$($$compose port $$cluster 6660); \
	  echo "  $$cluster   pulsar://$$pulsar, http://$$http and gRPC at $$grpc"; \
	done; \
	printf '%s\n' '' 'Try it:' \
	  "  echo hello | $$compose run --rm -T client produce greetings --url east:6650" \
	  "  $$compose run --rm client consume greetings --url west:6650 --from earliest -n 1"

up-monitoring: up ## Start the cluster of `make up` with Prometheus and Grafana; needs Docker Compose
	$(stack) up --detach prometheus grafana
	@set -e; grafana=$$($(stack) port grafana 3000); prometheus=$$($(stack) port prometheus 9090); \
	printf '%s\n' '' 'Monitoring is starting.' '' "  Dashboard   http://$$grafana/d/varve" "  Alerts      http://$$prometheus/alerts"

every_profile := --profile geo --profile monitoring
down: ## Stop what `make up`, `make up-geo` and `make up-monitoring` started, and keep its data
	$(stack) $(every_profile) down
	@echo 'The data is kept. To delete it: $(stack) $(every_profile) down --volumes'

test-stack: ## Test a cluster in containers, apart from the one of `make up`; WEED is the path of SeaweedFS's binary, and STACK_PROMETHEUS is optional
	COMPOSE='$(COMPOSE)' WEED='$(abspath $(wildcard $(WEED)))' STACK_PROMETHEUS='$(abspath $(STACK_PROMETHEUS))' go test -count=1 -v -tags stack $(STACK_TEST_FLAGS) ./test/stack

test-stack-ci: STACK_TEST_FLAGS = -short
test-stack-ci: test-stack ## The same, without stopping the stack and starting it again
