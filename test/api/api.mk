# The guards of the API; see docs/install.md.

MODULES += test/api

.PHONY: check-api api-baseline test-api

check-api: ## Fail if the Go API or a .proto file breaks what the last release had; needs buf
	go -C test/api run . -buf '$(BUF)'

api-baseline: ## Record the API of the checkout as that of the last release; needs buf
	go -C test/api run . -buf '$(BUF)' -record

test-api: ## Check that check-api fails on breaking changes, and passes on additions; needs buf
	go -C test/api test -count=1 . -buf '$(BUF)'
