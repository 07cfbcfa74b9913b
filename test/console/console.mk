# The web console's checks. The console itself needs no build: its scripts are served as they are written.

.PHONY: lint-console test-console

CONSOLE_TOOLS := test/console/node_modules/.package-lock.json
$(CONSOLE_TOOLS): test/console/package-lock.json
	cd test/console && npm ci --no-audit --no-fund --ignore-scripts

lint-console: $(CONSOLE_TOOLS) ## Type-check and lint the console's scripts; needs Node.js
	cd test/console && npx tsc && npx biome check --error-on-warnings . ../../broker/internal/front/console/web

CHROMIUM ?= $(shell command -v chromium || command -v chromium-browser || command -v google-chrome || echo chromium-is-not-installed)
test-console: $(CONSOLE_TOOLS) ## Drive the console in headless Chromium against a cluster; SCREENSHOTS names a folder for pictures of every page
	CHROMIUM='$(CHROMIUM)' SCREENSHOTS='$(abspath $(SCREENSHOTS))' go test -count=1 -tags console ./test/e2e -run '^TestConsoleInABrowser$$'
