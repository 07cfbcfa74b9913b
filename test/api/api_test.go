package main

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var buf = flag.String("buf", "buf", "buf's `program`")

// released is a small checkout with one of each thing that the real one has, so the cases outlast its changes.
var released = map[string]string{
	"go.mod": "module " + module + "\ngo 1.26.0\n",
	"go.sum": "",
	"client/client.go": `package client
import ("context"; "time"; "` + module + `/internal/shown")
const (Third = 1.0 / 3; Mark = 'm'; Patience = 3 * time.Second)
var ErrClosed error
type Client struct { common; secret int }
type common struct{}
func (common) Close() error { return nil }
func New(address string, options ...Option) *Client { return nil }
func (c *Client) Publish(ctx context.Context, m Message) error { return nil }
type Message struct { Key string; size int }
type Option interface { apply(*settings) }
type settings struct { retries []int }
type Retries int
func (Retries) apply(*settings) {}
type Typed[T any] struct { Value T }
func (t Typed[T]) Get() T { return t.Value }
func First(all func(func(int) bool)) int { for n := range all { return n }; return 0 }
type Limits = shown.Limits
type Codec interface { Encode() []byte }
`,
	"client/varvetest/test.go": "package varvetest\nfunc Start() {}\n",
	"internal/shown/shown.go":  "package shown\ntype Limits struct { Bytes int }\nfunc Private() {}\n",
	"broker/broker.go":         "package broker\nfunc Wiring() {}\n",
	"proto/varve/v1/api.go":    "package varvev1\ntype AdminServiceClient interface { Get(); List() }\n",

	"proto/buf.yaml": "version: v2\n",
	"proto/varve/v1/admin.proto": `syntax = "proto3"; package varve.v1;
service AdminService { rpc Get(Topic) returns (Topic); }
message Topic { string name = 1; }`,
	"proto/varve/v1/queue.proto": `syntax = "proto3"; package varve.v1; message Binding {}`,
	"proto/varve/meta/v1/records.proto": `syntax = "proto3"; package varve.meta.v1;
message Ledger { uint64 id = 1; bytes digest = 2; int64 length = 3; }
message Lease { string owner = 1; }`,
	"proto/varve/bookie/v1/bookie.proto": `syntax = "proto3"; package varve.bookie.v1;
service BookieService { rpc Add(Entry) returns (Entry); rpc Fence(Entry) returns (Entry); }
message Entry {}`,
}

// change replaces old with new in a file, or deletes the file if old is empty. want is a part of what a guard then says.
type change struct{ path, old, new, want string }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// after records the baseline, and gives the guards of a checkout that has then changed.
func after(t *testing.T, changes []change) []guard {
	checkout := t.TempDir()
	for path, content := range released {
		must(t, writeFile(filepath.Join(checkout, path), []byte(content)))
	}
	guards := guardsOf(checkout, t.TempDir(), *buf)
	for _, g := range guards {
		must(t, g.record())
	}
	for _, c := range changes {
		path := filepath.Join(checkout, c.path)
		content, err := os.ReadFile(path)
		must(t, err)
		switch {
		case c.old == "":
			must(t, os.Remove(path))
		case strings.Contains(string(content), c.old):
			must(t, writeFile(path, []byte(strings.ReplaceAll(string(content), c.old, c.new))))
		default:
			t.Fatalf("%s has no %q", c.path, c.old)
		}
	}
	return guards
}

func TestCompatibleChangesPass(t *testing.T) {
	t.Parallel()
	must(t, check(after(t, []change{
		{path: "client/client.go", old: "Key string;", new: "Key, Topic string;"},
		{path: "client/client.go", old: "var ErrClosed error", new: "var ErrClosed, ErrBusy error\nfunc (*Client) Flush() {}"},
		{path: "client/client.go", old: "settings", new: "config"},
		{path: "client/client.go", old: "secret int", new: "hidden string"},
		{path: "internal/shown/shown.go", old: "Private", new: "Renamed"},
		{path: "broker/broker.go"},
		{path: "proto/varve/v1/api.go", old: "Get();", new: "Get(); Put();"},
		{path: "proto/varve/v1/admin.proto", old: "rpc Get", new: "rpc Put(Topic) returns (Topic); rpc Get"},
		{path: "proto/varve/v1/admin.proto", old: "name = 1;", new: "name = 1; int32 partitions = 2;"},
		{path: "proto/varve/meta/v1/records.proto", old: "digest = 2; int64 length = 3;", new: "checksum = 2; reserved 3; bool sealed = 4;"},
	})))
}

func TestBreakingChangesFail(t *testing.T) {
	t.Parallel()
	changes := []change{
		{"client/client.go", "address string", "address []string", "New: changed"},
		{"client/client.go", "Publish", "Send", "Publish: removed"},
		{"client/client.go", "Close()", "Stop()", "Close"},
		{"client/client.go", "3 * time", "4 * time", "Patience: value changed"},
		{"client/client.go", "size int", "size []int", "Message: old is comparable"},
		{"client/client.go", "func (Retries) apply", "func (*Retries) apply", "Retries: no longer implements"},
		{"client/client.go", "Get() T", "Get() any", "Get: changed"},
		{"client/client.go", "Encode() []byte", "Encode() []byte; Decode()", "Codec.Decode: added"},
		{"client/varvetest/test.go", "", "", "varvetest: removed"},
		{"internal/shown/shown.go", "Bytes", "Size", "Limits.Bytes: removed"},
		{"proto/varve/v1/api.go", "; List()", "", "AdminServiceClient.List: removed"},
		{"proto/varve/v1/admin.proto", "string name", "string title", `changed name from "name" to "title"`},
		{"proto/varve/v1/queue.proto", "", "", `"varve/v1/queue.proto" was deleted`},
		{"proto/varve/meta/v1/records.proto", "uint64 id", "string id", `"id" on message "Ledger" changed type`},
		{"proto/varve/meta/v1/records.proto", "length = 3", "length = 4", `"length" on message "Ledger" was deleted without reserving`},
		{"proto/varve/meta/v1/records.proto", "Lease { string", "Claim { int32", `"Lease" was deleted`},
		{"proto/varve/bookie/v1/bookie.proto", "rpc Fence", "rpc Seal", `RPC "Fence" on service "BookieService" was deleted`},
	}
	err := run(after(t, changes), false)
	if err == nil {
		t.Fatal("the guards passed")
	}
	for _, c := range changes {
		if !strings.Contains(err.Error(), c.want) {
			t.Errorf("no guard says %s", c.want)
		}
	}
	if t.Failed() {
		t.Log(err)
	}
}

func TestAMissingBaselineFails(t *testing.T) {
	t.Parallel()
	guards := after(t, nil)
	for _, g := range guardsOf(guards[0].(goGuard).checkout, t.TempDir(), *buf) {
		if _, err := g.breaks(); err == nil {
			t.Errorf("%T passed", g)
		}
	}
}
