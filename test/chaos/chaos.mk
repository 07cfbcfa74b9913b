.PHONY: chaos chaos-ci

# 0 draws a seed. A failure prints the values that apply its schedule again.
CHAOS_SEED ?= 0
CHAOS_TIME ?= 30m

chaos: ## Run seeded faults on real processes for CHAOS_TIME, from CHAOS_SEED on; needs Linux, ip, tc and nft
	cd test/chaos && go test -count=1 -timeout 0 -v -tags chaos -run TestLong -seed $(CHAOS_SEED) -time $(CHAOS_TIME)

# Most of a case is spent waiting out a fault, so more of them run at once than there are cores.
chaos-ci: ## Run the scripted faults, a few fixed seeds, and a server without fencing, which must be caught
	go test -count=1 -timeout 20m -parallel 4 -tags chaos ./test/chaos
