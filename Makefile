.DEFAULT_GOAL := help

# The included files add theirs.
MODULES := .
# Those of the suites that `make test` leaves out. .golangci.yml lists them too.
BUILD_TAGS := teeth,stack,chaos,pulsar,rabbitmq,examples,smalldisk,clients,console,monitoring,install
# Set these to use tools that are not on PATH.
BUF ?= buf
GOLANGCI_LINT ?= golangci-lint
# The linter's cache holds absolute paths, so a shared one replays another checkout's findings.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.cache/golangci-lint
# Gives `varve version` the commit whatever GOFLAGS says, unless git cannot read the checkout, which would fail the build.
STAMP = -buildvcs=$$(git rev-parse HEAD >/dev/null 2>&1 && echo true || echo false)

##@ Every day
.PHONY: help build run test clean

# It prints what follows ## on a target's line, under the last ##@ heading.
help: ## List the targets
	@awk -F ':.*## ' '/^##@ / { printf "%s%s\n", gap, substr($$0, 5); gap = "\n" } /^[a-z0-9-]+:.*## / { printf "  %-23s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/varve
	CGO_ENABLED=0 go build $(STAMP) -o bin/varve ./cmd/varve

run: build ## Start a standalone server on ./data (RUN_FLAGS adds flags)
	@exec bin/varve standalone $(RUN_FLAGS)

# -count=1 because Go's test cache cannot see that test/e2e depends on the binary. That takes longest, so it starts
# first, and it mostly waits on servers, so more of it runs at once than a small machine has cores. `make vet` does the vetting.
test: ## Run the tests; needs only Go
	go test -count=1 -vet=off -p 3 -parallel 6 $(TEST_FLAGS) ./test/e2e ./...

clean: ## Remove what was built
	rm -rf bin dist .cache

##@ Checks and generated code
.PHONY: vet lint cross generate check-generated

vet: ## Run go vet on every module, and check that each is tidy
	for module in $(MODULES); do (cd $$module && go vet -tags $(BUILD_TAGS) ./... && go mod tidy -diff) || exit 1; done
	cd proto/tools && go mod tidy -diff

lint: ## Lint source, tests, imports and .proto files; needs golangci-lint and buf
	for module in $(MODULES); do (cd $$module && $(GOLANGCI_LINT) run ./...) || exit 1; done
	cd proto && $(BUF) lint && $(BUF) format --diff --exit-code

cross: ## Check that it builds for macOS on Apple silicon
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go build -gcflags='all=-N -l -dwarf=false' -o /dev/null ./cmd/varve

generate: ## Regenerate internal/pb and the public package from proto/; needs buf
	cd proto && $(BUF) generate

check-generated: ## Fail if the generated code is not what proto/ generates; needs buf
	@fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && mkdir "$$fresh/proto" && \
	(cd proto && $(BUF) generate --output "$$fresh/proto") && \
	diff -r internal/pb "$$fresh/internal/pb" && diff -r -x '*.proto' proto/varve/v1 "$$fresh/proto/varve/v1" && echo "generated code is current"

##@ Slower tests
.PHONY: test-race test-long test-full-disk test-stock-etcd test-real-s3 test-pulsar test-rabbitmq test-examples sim sim-teeth fuzz

RACE_PACKAGES ?= $$(go list ./... | grep -v /test/e2e)
RACE_E2E ?= .
test-race: export GORACE = suppressions='$(CURDIR)/test/races.supp'
test-race: ## Run the tests under the race detector; RACE_PACKAGES and RACE_E2E pick, and RACE_SKIP leaves out; needs a C compiler
	go test -count=1 -race -skip '$(RACE_SKIP)' $(RACE_PACKAGES)
	go test -count=1 -timeout 30m ./test/e2e -race-server -run '$(RACE_E2E)'

test-long: ## Run the long forms: all of Go's source, more kills, longer freezes
	go test -count=1 ./test/e2e -whole -run 'GoSource|KillUnderLoad|LongFreeze|OwnerKilled|EtcdIsFrozen|WithoutEtcd'

test-full-disk: ## Fill a real filesystem of 200 MiB under a standalone server; needs Linux and user namespaces
	go test -count=1 -tags smalldisk ./test/e2e -run '^TestFullDisk'

ETCD ?= $(shell command -v etcd || echo etcd-is-not-installed)
ETCD_TESTS = ClusterSpreads|OwnerKilled|OwnerFrozen|WithoutEtcd|MembersUseMutualTLS
test-stock-etcd: ## Run cluster tests on a stock etcd (ETCD is its path)
	go test -count=1 ./test/e2e -etcd '$(ETCD)' -run '$(ETCD_TESTS)'

MINIO ?= $(shell command -v minio || echo minio-is-not-installed)
WEED ?= $(shell command -v weed || echo weed-is-not-installed)
S3_SERVERS ?= '$(MINIO)' '$(WEED)'
S3_TESTS = ^Test(Offload|Store)
test-real-s3: ## Run the offload tests on MinIO and on SeaweedFS (MINIO and WEED are their paths)
	for server in $(S3_SERVERS); do \
		TEST_S3=$$server go test -count=1 -p 3 ./offload ./broker ./test/e2e -run '$(S3_TESTS)' || exit 1; \
	done

PULSAR_VERSION ?= 4.2.4
PULSAR_JARS := $(CURDIR)/.cache/pulsar-$(PULSAR_VERSION)
$(PULSAR_JARS): test/e2e/testdata/pulsar/pom.xml
	rm -rf '$@' '$@.part'
	mvn --quiet --batch-mode --file $< -Dpulsar.version=$(PULSAR_VERSION) dependency:copy-dependencies -DoutputDirectory='$@.part'
	mv '$@.part' '$@'

test-pulsar: $(PULSAR_JARS) ## Replicate to and from a real Apache Pulsar of PULSAR_VERSION; needs Java 17 and Maven
	go test -count=1 -timeout 20m -tags pulsar ./test/e2e -run '^TestPulsar' -pulsar-jars '$<'

RABBITMQ_ROUNDS ?= 60
test-rabbitmq: ## Check generated bindings and messages against a real RabbitMQ's exchanges; needs Debian's apt-get, or RabbitMQ
	go -C bench test -count=1 -v -tags rabbitmq ./differential -rounds $(RABBITMQ_ROUNDS)

GRPCURL ?= grpcurl
PYTHON_ENV := $(CURDIR)/.cache/python
$(PYTHON_ENV):
	rm -rf '$@.part'
	python3 -m pip install --quiet --disable-pip-version-check --root-user-action ignore --target '$@.part' grpcio-tools==1.86.0
	mv '$@.part' '$@'

test-examples: $(PYTHON_ENV) ## Run the commands and programs in the README and docs/; needs git, curl, jq, Python and grpcurl (GRPCURL is its path)
	PYTHONPATH='$<' go test -count=1 -tags examples ./test/e2e -run '^TestExample' -grpcurl "$$(command -v $(GRPCURL))"

SEED ?= 0
SEEDS ?= 100000
sim: ## Run SEEDS simulated fault schedules, from SEED on
	go test -count=1 -timeout 0 -v ./broker/internal/sim -run TestSchedules -seed $(SEED) -seeds $(SEEDS)

TEETH ?= .
sim-teeth: ## Put known bugs back, and check that the simulator catches each; TEETH picks among them
	go test -count=1 -v -tags teeth ./broker/internal/sim -run 'TestKnownBugsAreCaught/$(TEETH)'

FUZZ ?= .
FUZZTIME ?= 30s
# Go fuzzes one target at a time. It keeps an input that fails in the package's testdata, where `make test` runs it.
fuzz: ## Run each fuzz target for FUZZTIME; FUZZ picks, by a pattern for "./PACKAGE FuzzName"
	@targets=$$(go list ./... | sed 's|^github.com/varve-io/varve|.|' | \
		while read -r package; do grep -Hs '^func Fuzz.*testing\.F)' "$$package"/*_test.go; done | \
		sed -E 's|/[^/]*:func (Fuzz[^(]*).*| \1|' | grep -E -e '$(value FUZZ)') || { echo 'no fuzz target matches FUZZ'; exit 1; }; \
	echo "$$targets" | { failed=; while read -r package name; do \
		echo "==> $$package $$name"; \
		go test -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 10x "$$package" </dev/null || failed="$$failed $$package:$$name"; \
	done; test -z "$$failed" || { echo "failed:$$failed"; exit 1; }; }

include test/e2e/clients.mk
include test/console/console.mk
include test/chaos/chaos.mk
include test/conformance/conformance.mk
include bench/bench.mk
include deploy/stack.mk
include deploy/helm/helm.mk
include deploy/monitoring/monitoring.mk
include deploy/systemd/systemd.mk
include deploy/testcontainers/testcontainers.mk
include deploy/dist/dist.mk
include test/api/api.mk
