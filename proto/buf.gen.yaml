version: v2
plugins:
  - local: [go, -C, tools, tool, protoc-gen-go]
    out: ..
    opt: module=github.com/varve-io/varve
  - local: [go, -C, tools, tool, protoc-gen-go-grpc]
    out: ..
    opt: module=github.com/varve-io/varve
  - local: [go, -C, tools, tool, protoc-gen-go-vtproto]
    out: ..
    opt:
      - module=github.com/varve-io/varve
      - features=marshal+unmarshal+unmarshal_unsafe+size
