version: "2"

run:
  timeout: 15m
  build-tags: [teeth, stack, chaos, pulsar, rabbitmq, examples, smalldisk, clients, console, monitoring, install]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  exclusions:
    rules:
      # Examples close things as programs do.
      - {path: example_test\.go, linters: [errcheck]}
  settings:
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^slog\.(Debug|Info|Warn|Error|Default|SetDefault)$
          msg: loggers are passed in
        - pattern: ^prometheus\.(MustRegister|Register|DefaultRegisterer)$
          msg: registries are passed in
    depguard:
      # Imports point one way. Each rule lists which of our own packages a layer may use.
      rules:
        test-helpers:
          list-mode: lax
          files: ["!$test", "!**/internal/testkit/**", "!**/internal/sim/**"]
          deny:
            - pkg: github.com/varve-io/varve/internal/testkit
            - pkg: github.com/varve-io/varve/internal/vfs/crashfs
            - pkg: github.com/varve-io/varve/broker/internal/sim
        leaves:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/budget/**"
            - "${config-path}/internal/build/**"
            - "${config-path}/internal/clash/**"
            - "${config-path}/internal/idset/**"
            - "${config-path}/internal/latency/**"
            - "${config-path}/internal/protoparts/**"
            - "${config-path}/internal/loop/**"
            - "${config-path}/internal/names/**"
            - "${config-path}/internal/perf/**"
            - "${config-path}/internal/uncleared/**"
            - "${config-path}/internal/units/**"
            - "${config-path}/broker/internal/history/**"
            - "${config-path}/broker/internal/rate/**"
            - "${config-path}/broker/internal/refusal/**"
          deny: &ours
            - pkg: github.com/varve-io/varve/
              desc: see the layers in docs/architecture.md
        schema:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/schema/**"
          deny: *ours
          allow:
            - github.com/varve-io/varve/internal/protoparts
        entry:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/entry/**"
          deny: *ours
          allow:
            - github.com/varve-io/varve/internal/uncleared
        batch:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/batch/**"
          deny: *ours
          allow:
            - github.com/varve-io/varve/internal/entry
            - github.com/varve-io/varve/internal/pb/pulsarpb
        policy:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/policy/**"
          deny: *ours
          allow:
            - github.com/varve-io/varve/internal/loop
            - github.com/varve-io/varve/internal/names
            - github.com/varve-io/varve/internal/pb/metapb
            - github.com/varve-io/varve/internal/units
            - github.com/varve-io/varve/metastore$
        auth-and-certs:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/auth/**"
            - "${config-path}/internal/certs/**"
            - "${config-path}/internal/reload/**"
          deny: *ours
          allow:
            - github.com/varve-io/varve/internal/clash
            - github.com/varve-io/varve/internal/certs
            - github.com/varve-io/varve/internal/names
            - github.com/varve-io/varve/internal/reload
            - github.com/varve-io/varve/internal/units
        vfs:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/vfs/**"
          deny: *ours
          allow:
            - github.com/varve-io/varve/internal/uncleared
            - github.com/varve-io/varve/internal/vfs
        pulsarwire:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/pulsarwire/**"
          deny: *ours
          allow:
            - github.com/varve-io/varve/internal/protoparts
            - github.com/varve-io/varve/internal/schema
            - github.com/varve-io/varve/internal/entry
            - github.com/varve-io/varve/internal/pb/pulsarpb
        metastore:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/metastore/**"
          deny: *ours
          allow:
            - github.com/varve-io/varve/internal/entry
            - github.com/varve-io/varve/internal/loop
            - github.com/varve-io/varve/internal/names
            - github.com/varve-io/varve/internal/pb/metapb
            - github.com/varve-io/varve/internal/vfs$
        ledger:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/ledger/**"
          deny: *ours
          allow:
            - github.com/varve-io/varve/internal/idset
            - github.com/varve-io/varve/internal/budget
            - github.com/varve-io/varve/internal/entry
            - github.com/varve-io/varve/internal/loop
            - github.com/varve-io/varve/internal/pb/metapb
            - github.com/varve-io/varve/metastore$
        bookie:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/bookie/**"
          deny: *ours
          allow:
            - github.com/varve-io/varve/internal/idset
            - github.com/varve-io/varve/internal/latency
            - github.com/varve-io/varve/internal/grpcwire
            - github.com/varve-io/varve/bookie/internal
            - github.com/varve-io/varve/bookie/stream
            - github.com/varve-io/varve/internal/budget
            - github.com/varve-io/varve/internal/entry
            - github.com/varve-io/varve/internal/ledger
            - github.com/varve-io/varve/internal/loop
            - github.com/varve-io/varve/internal/pb/bookiepb
            - github.com/varve-io/varve/internal/pb/metapb
            - github.com/varve-io/varve/internal/vfs$
            - github.com/varve-io/varve/metastore$
        offload:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/offload/**"
          deny: *ours
          allow:
            - github.com/varve-io/varve/internal/clash
            - github.com/varve-io/varve/internal/budget
            - github.com/varve-io/varve/internal/entry
            - github.com/varve-io/varve/internal/ledger
            - github.com/varve-io/varve/internal/names
            - github.com/varve-io/varve/internal/pb/metapb
            - github.com/varve-io/varve/internal/pb/objectpb
            - github.com/varve-io/varve/internal/vfs$
            - github.com/varve-io/varve/metastore$
        backup:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/backup/**"
          deny: *ours
          allow:
            - github.com/varve-io/varve/internal/pb/metapb
            - github.com/varve-io/varve/metastore$
            - github.com/varve-io/varve/offload$
        access:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/broker/internal/access/**"
          deny: *ours
          allow:
            - github.com/varve-io/varve/broker/internal/rate
            - github.com/varve-io/varve/internal/pb/metapb
            - github.com/varve-io/varve/internal/policy
        log-and-state:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/broker/internal/log/**"
            - "${config-path}/broker/internal/state/**"
          deny: *ours
          allow:
            - github.com/varve-io/varve/internal/names
            - github.com/varve-io/varve/internal/budget
            - github.com/varve-io/varve/internal/entry
            - github.com/varve-io/varve/internal/ledger
            - github.com/varve-io/varve/internal/loop
            - github.com/varve-io/varve/internal/pb/metapb
            - github.com/varve-io/varve/metastore$
            - github.com/varve-io/varve/offload$
        sections:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/broker/internal/cursor/**"
            - "${config-path}/broker/internal/dedup/**"
            - "${config-path}/broker/internal/delay/**"
            - "${config-path}/broker/internal/origin/**"
            - "${config-path}/broker/internal/uncommitted/**"
          deny: *ours
          allow:
            - github.com/varve-io/varve/internal/idset
            - github.com/varve-io/varve/broker/internal/cursor
            - github.com/varve-io/varve/internal/entry
            - github.com/varve-io/varve/internal/pb/statepb
        dispatch:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/broker/internal/dispatch/**"
          deny: *ours
          allow:
            - github.com/varve-io/varve/client/queue
            - github.com/varve-io/varve/internal/queuerule
            - github.com/varve-io/varve/internal/batch
            - github.com/varve-io/varve/broker/internal/rate
            - github.com/varve-io/varve/broker/internal/cursor
            - github.com/varve-io/varve/internal/budget
            - github.com/varve-io/varve/internal/entry
            - github.com/varve-io/varve/internal/loop
        compact:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/broker/internal/compact/**"
          deny: *ours
          allow:
            - github.com/varve-io/varve/internal/batch
            - github.com/varve-io/varve/internal/entry
            - github.com/varve-io/varve/internal/ledger
            - github.com/varve-io/varve/internal/loop
            - github.com/varve-io/varve/internal/pb/compactedpb
            - github.com/varve-io/varve/internal/pb/metapb
        txn:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/broker/internal/txn/**"
          deny: *ours
          allow:
            - github.com/varve-io/varve/broker/internal/cursor
            - github.com/varve-io/varve/broker/internal/ownership
            - github.com/varve-io/varve/broker/internal/refusal
            - github.com/varve-io/varve/broker/internal/topic
            - github.com/varve-io/varve/internal/entry
            - github.com/varve-io/varve/internal/loop
            - github.com/varve-io/varve/internal/names
            - github.com/varve-io/varve/internal/pb/metapb
            - github.com/varve-io/varve/internal/pb/statepb
            - github.com/varve-io/varve/metastore$
        topic:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/broker/internal/topic/**"
          deny: *ours
          allow:
            - github.com/varve-io/varve/internal/latency
            - github.com/varve-io/varve/client/queue
            - github.com/varve-io/varve/internal/queuerule
            - github.com/varve-io/varve/internal/batch
            - github.com/varve-io/varve/broker/internal/outbox
            - github.com/varve-io/varve/broker/internal/route
            - github.com/varve-io/varve/broker/internal/history
            - github.com/varve-io/varve/internal/preview
            - github.com/varve-io/varve/internal/units
            - github.com/varve-io/varve/broker/internal/access
            - github.com/varve-io/varve/broker/internal/rate
            - github.com/varve-io/varve/broker/internal/cursor
            - github.com/varve-io/varve/broker/internal/dedup
            - github.com/varve-io/varve/broker/internal/delay
            - github.com/varve-io/varve/broker/internal/dispatch
            - github.com/varve-io/varve/broker/internal/log
            - github.com/varve-io/varve/broker/internal/origin
            - github.com/varve-io/varve/broker/internal/refusal
            - github.com/varve-io/varve/broker/internal/state
            - github.com/varve-io/varve/broker/internal/compact
            - github.com/varve-io/varve/broker/internal/uncommitted
            - github.com/varve-io/varve/internal/budget
            - github.com/varve-io/varve/internal/entry
            - github.com/varve-io/varve/internal/ledger
            - github.com/varve-io/varve/internal/loop
            - github.com/varve-io/varve/internal/names
            - github.com/varve-io/varve/internal/pb/metapb
            - github.com/varve-io/varve/internal/policy
            - github.com/varve-io/varve/metastore$
            - github.com/varve-io/varve/offload$
        queue:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/client/queue/**"
            - "${config-path}/internal/queuerule/**"
            - "${config-path}/internal/queuewire/**"
            - "${config-path}/broker/internal/route/**"
          deny: *ours
          allow:
            - github.com/varve-io/varve/client/queue
            - github.com/varve-io/varve/internal/names
            - github.com/varve-io/varve/internal/units
            - github.com/varve-io/varve/proto/varve/v1
        outbox:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/broker/internal/outbox/**"
          deny: *ours
          allow:
            - github.com/varve-io/varve/internal/entry
            - github.com/varve-io/varve/internal/pb/statepb
        carry:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/broker/internal/carry/**"
          deny: *ours
          allow:
            - github.com/varve-io/varve/broker/internal/dedup
            - github.com/varve-io/varve/broker/internal/outbox
            - github.com/varve-io/varve/broker/internal/ownership
            - github.com/varve-io/varve/broker/internal/refusal
            - github.com/varve-io/varve/broker/internal/service
            - github.com/varve-io/varve/broker/internal/topic
            - github.com/varve-io/varve/internal/batch
            - github.com/varve-io/varve/internal/budget
            - github.com/varve-io/varve/internal/entry
            - github.com/varve-io/varve/internal/grpcwire
            - github.com/varve-io/varve/internal/names
            - github.com/varve-io/varve/internal/pb/statepb
            - github.com/varve-io/varve/internal/policy
            - github.com/varve-io/varve/internal/pulsarwire
            - github.com/varve-io/varve/internal/schema
            - github.com/varve-io/varve/metastore$
            - github.com/varve-io/varve/client/queue
        export:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/broker/internal/export/**"
          deny: *ours
          allow:
            - github.com/varve-io/varve/broker/internal/topic
            - github.com/varve-io/varve/internal/entry
            - github.com/varve-io/varve/internal/latency
            - github.com/varve-io/varve/internal/names
            - github.com/varve-io/varve/internal/pb/metapb
            - github.com/varve-io/varve/internal/policy
            - github.com/varve-io/varve/metastore$
        registry:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/broker/internal/registry/**"
          deny: *ours
          allow:
            - github.com/varve-io/varve/broker/internal/refusal
            - github.com/varve-io/varve/internal/names
            - github.com/varve-io/varve/internal/pb/metapb
            - github.com/varve-io/varve/internal/schema
            - github.com/varve-io/varve/metastore$
        geo:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/broker/internal/geo/**"
          deny: *ours
          allow:
            - github.com/varve-io/varve/broker/internal/registry
            - github.com/varve-io/varve/internal/schema
            - github.com/varve-io/varve/broker/internal/topic
            - github.com/varve-io/varve/internal/batch
            - github.com/varve-io/varve/internal/entry
            - github.com/varve-io/varve/internal/loop
            - github.com/varve-io/varve/internal/names
            - github.com/varve-io/varve/internal/pb/metapb
            - github.com/varve-io/varve/internal/pb/pulsarpb
            - github.com/varve-io/varve/internal/policy
            - github.com/varve-io/varve/internal/pulsarwire
            - github.com/varve-io/varve/metastore$
        ownership:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/broker/internal/ownership/**"
          deny: *ours
          allow:
            - github.com/varve-io/varve/internal/loop
            - github.com/varve-io/varve/internal/pb/metapb
            - github.com/varve-io/varve/metastore$
            - github.com/varve-io/varve/internal/names
        repair:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/broker/internal/repair/**"
          deny: *ours
          allow:
            - github.com/varve-io/varve/broker/internal/refusal
            - github.com/varve-io/varve/internal/entry
            - github.com/varve-io/varve/internal/ledger
            - github.com/varve-io/varve/internal/loop
            - github.com/varve-io/varve/internal/names
            - github.com/varve-io/varve/internal/pb/metapb
            - github.com/varve-io/varve/metastore$
        service:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/broker/internal/service/**"
            - "${config-path}/broker/internal/janitor/**"
          deny: *ours
          allow:
            - github.com/varve-io/varve/client/queue
            - github.com/varve-io/varve/internal/queuerule
            - github.com/varve-io/varve/internal/batch
            - github.com/varve-io/varve/broker/internal/history
            - github.com/varve-io/varve/internal/preview
            - github.com/varve-io/varve/internal/pulsarwire
            - github.com/varve-io/varve/internal/queuewire
            - github.com/varve-io/varve/broker/internal/route
            - github.com/varve-io/varve/internal/entry
            - github.com/varve-io/varve/broker/internal/registry
            - github.com/varve-io/varve/internal/schema
            - github.com/varve-io/varve/broker/internal/access
            - github.com/varve-io/varve/internal/auth$
            - github.com/varve-io/varve/internal/backup
            - github.com/varve-io/varve/internal/policy
            - github.com/varve-io/varve/broker/internal/dispatch
            - github.com/varve-io/varve/broker/internal/geo
            - github.com/varve-io/varve/broker/internal/ownership
            - github.com/varve-io/varve/broker/internal/repair
            - github.com/varve-io/varve/broker/internal/txn
            - github.com/varve-io/varve/broker/internal/refusal
            - github.com/varve-io/varve/broker/internal/topic
            - github.com/varve-io/varve/internal/ledger
            - github.com/varve-io/varve/internal/loop
            - github.com/varve-io/varve/internal/names
            - github.com/varve-io/varve/internal/pb/metapb
            - github.com/varve-io/varve/metastore$
            - github.com/varve-io/varve/offload$
        fronts:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/broker/internal/front/**"
          deny: *ours
          allow:
            - github.com/varve-io/varve/internal/protoparts
            - github.com/varve-io/varve/client/queue
            - github.com/varve-io/varve/internal/preview
            - github.com/varve-io/varve/internal/queuewire
            - github.com/varve-io/varve/internal/schema
            - github.com/varve-io/varve/internal/auth$
            - github.com/varve-io/varve/broker/internal/refusal
            - github.com/varve-io/varve/broker/internal/service
            - github.com/varve-io/varve/internal/batch
            - github.com/varve-io/varve/internal/budget
            - github.com/varve-io/varve/internal/entry
            - github.com/varve-io/varve/internal/loop
            - github.com/varve-io/varve/internal/names
            - github.com/varve-io/varve/internal/pb/pulsarpb
            - github.com/varve-io/varve/internal/policy
            - github.com/varve-io/varve/internal/pulsarwire
            - github.com/varve-io/varve/internal/grpcwire
            - github.com/varve-io/varve/client$
            - github.com/varve-io/varve/proto/varve/v1
        client:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/client/*.go"
            - "${config-path}/internal/grpcwire/**"
          deny: *ours
          allow:
            - github.com/varve-io/varve/client/queue
            - github.com/varve-io/varve/internal/queuewire
            - github.com/varve-io/varve/internal/uncleared
            - github.com/varve-io/varve/internal/batch
            - github.com/varve-io/varve/internal/budget
            - github.com/varve-io/varve/internal/grpcwire
            - github.com/varve-io/varve/internal/loop
            - github.com/varve-io/varve/internal/names
            - github.com/varve-io/varve/internal/pb/pulsarpb
            - github.com/varve-io/varve/proto/varve/v1

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes: [github.com/varve-io/varve]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
