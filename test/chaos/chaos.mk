.PHONY: chaos chaos-geo chaos-sdk chaos-txn chaos-queues chaos-everything chaos-cases chaos-ci

# 0 draws a seed. A failure prints the values that apply its schedule again.
CHAOS_SEED ?= 0
CHAOS_TIME ?= 30m
# Elsewhere the tests are left out of the build, and would seem to pass.
NEED_LINUX = @test "$$(uname)" = Linux || { echo "the fault harness needs Linux"; exit 1; }

chaos: ## Run the slow cases of disks, then seeded faults on real processes for CHAOS_TIME, from CHAOS_SEED on; needs Linux, ip, tc and nft
	$(NEED_LINUX)
	cd test/chaos && go test -count=1 -timeout 0 -v -tags chaos -run 'TestDisks|TestLong' -seed $(CHAOS_SEED) -time $(CHAOS_TIME)

chaos-geo: ## Run seeded faults on two linked clusters and their link; it takes the same variables
	$(NEED_LINUX)
	cd test/chaos && go test -count=1 -timeout 0 -v -tags chaos -run TestGeoLong -seed $(CHAOS_SEED) -time $(CHAOS_TIME)

chaos-sdk: ## Run seeded faults with the Go SDK as the client; it takes the same variables
	$(NEED_LINUX)
	cd test/chaos && go test -count=1 -timeout 0 -v -tags chaos -run 'TestSDKIsToldEachOutcome|TestSDKLong' -seed $(CHAOS_SEED) -time $(CHAOS_TIME)

chaos-txn: ## Run seeded faults on a pipeline of transactions with a compacted output; it takes the same variables
	$(NEED_LINUX)
	cd test/chaos && go test -count=1 -timeout 0 -v -tags chaos -run TestTxnLong -seed $(CHAOS_SEED) -time $(CHAOS_TIME)

chaos-queues: ## Run seeded faults on queues that make dead letters and forward; it takes the same variables
	$(NEED_LINUX)
	cd test/chaos && go test -count=1 -timeout 0 -v -tags chaos -run TestQueuesLong -seed $(CHAOS_SEED) -time $(CHAOS_TIME)

chaos-everything: ## Run seeded faults, of disks too, with every kind of client and feature on one cluster; it takes the same variables
	$(NEED_LINUX)
	cd test/chaos && go test -count=1 -timeout 0 -v -tags chaos -run TestEverythingLong -seed $(CHAOS_SEED) -time $(CHAOS_TIME)

# Most of a case is spent waiting out a fault, so more of them run at once than there are cores.
CHAOS_CASES ?= .
chaos-cases: ## Run the scripted faults, a few fixed seeds, and servers with known bugs, which must be caught; CHAOS_CASES picks
	$(NEED_LINUX)
	go test -count=1 -timeout 20m -parallel 4 -tags chaos ./test/chaos -run '$(CHAOS_CASES)'

chaos-ci: CHAOS_CASES = ^TestFixedSeeds/1|^Test((Txn|Queues)FixedSeed|OldOwnerWakes|WipedBookie)
chaos-ci: chaos-cases ## Run a fixed slice of those
