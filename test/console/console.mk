# The web console's checks. The console itself needs no build: its scripts are served as they are written.

.PHONY: lint-console test-console test-console-ci

CONSOLE_TOOLS := test/console/node_modules/.package-lock.json
$(CONSOLE_TOOLS): test/console/package-lock.json
	cd test/console && npm ci --no-audit --no-fund --ignore-scripts

lint-console: $(CONSOLE_TOOLS) ## Type-check and lint the console's scripts; needs Node.js
	cd test/console && npx tsc && npx biome check --error-on-warnings . ../../broker/internal/front/console/web

CHROMIUM ?= $(shell command -v chromium || command -v chromium-browser || command -v google-chrome || echo chromium-is-not-installed)
SCENES ?= .
test-console: $(CONSOLE_TOOLS) ## Drive the console in headless Chromium against a cluster; SCENES picks, and SCREENSHOTS names a folder for pictures
	CHROMIUM='$(CHROMIUM)' SCENES='$(SCENES)' SCREENSHOTS='$(abspath $(SCREENSHOTS))' go test -count=1 -tags console ./test/e2e -run '^TestConsoleInABrowser$$'

test-console-ci: SCENES = ^(signing in|a tenant.s admin|it works by keyboard|the tail is live|names, properties|a skip and|a subscription and a topic|the overview|a bookie that)
test-console-ci: test-console ## Run a fixed slice of those
