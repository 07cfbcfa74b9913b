// Package chaos is the fault harness: real processes on a network of their own, stock clients
// or the Go SDK, faults from a seed or a script, and a checker over what the clients were told.
//
//	network    hosts, and the faults between them
//	store      the S3 server, and its faults
//	cluster    the servers and the bookies' disks, and the faults done to them
//	schedule   which faults a seed stands for
//	workload   the clients
//	history    what they were told
//	check      the promises, as functions of a history
//
// A feature joins in with a workload.Actor, records of its own in history.History if it needs
// them, and a check.Check with a bad history in that package's test.
//
// In the seeded runs of one cluster with stock clients, each bookie has a tmpfs of its own. It is
// wiped, rolled back to a copy or filled; its files lose bits or their ends, or are removed; and
// bookies join, leave, come back and are rebalanced during partitions. One bookie's data is damaged
// at a time: the next waits for a scrub, and for repair to report full strength. The verdict wants
// that too, and reads every copy of every closed ledger from its bookie.
//
// A loss of power kills all bookies at one moment, and adds a torn write to each log. It takes no
// byte away, so it cannot show a missing sync; package crashfs is for that.
//
// The SDK's clients are workload.SDKActors. They meet the same schedules and checks with
// deduplication off, some connected to the owners and some forwarded.
//
// A pipeline has workers that acknowledge inputs and send outputs in transactions, under the same schedules.
// They abort some and leave some to time out, and one output is compacted throughout. check.Pipeline judges it.
//
// Two linked clusters have a network, a schedule, a workload and a history each. A check is run
// on each history in turn, and finds the other in its Remote.
//
// The tests here need the build tag chaos, Linux with user namespaces or root, and the
// programs ip, tc and nft. `make chaos-cases` runs a fixed set, and
// the other targets of chaos.mk run long. `make chaos-everything` has all these clients at once.
// CHAOS_BINARY names a server to use, and saves building one.
package chaos
