# The dashboard and the alert rules; see docs/monitoring.md.

PROMETHEUS ?= $(shell command -v prometheus)
PROMTOOL ?= $(shell command -v promtool)

.PHONY: test-monitoring
test-monitoring: ## Run every query of the dashboard and the alerts on a real cluster (PROMETHEUS is its path, and PROMTOOL is optional)
	go test -count=1 -v -tags monitoring ./test/e2e -run '^TestMonitoring' -prometheus '$(abspath $(PROMETHEUS))' -promtool '$(abspath $(PROMTOOL))'
