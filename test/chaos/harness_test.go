//go:build chaos && linux

package chaos

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/test/chaos/cluster"
	"github.com/varve-io/varve/test/chaos/network"
	"github.com/varve-io/varve/test/chaos/schedule"
)

// A rule that did nothing would let every other test pass.
func TestRulesDoWhatTheySay(t *testing.T) {
	t.Parallel()
	r := start(t, shape(0, 0))
	clients, server := []*network.Host{r.Network.Clients}, cluster.Hosts(r.Etcd[0])
	dial := func(limit time.Duration) error {
		conn, err := net.DialTimeout("tcp", r.Etcd[0].Host.Address(2379), limit)
		if err != nil {
			return err
		}
		return conn.Close()
	}
	const works, isSilent, isRefused = "works", "is silent", "is refused"
	for _, c := range []struct {
		rule network.Rule
		want string
	}{
		{network.Rule{Effect: network.Cut, From: server, To: clients}, isSilent},
		{network.Rule{Effect: network.Drop, From: clients, To: server}, isSilent},
		{network.Rule{Effect: network.Drop, From: server, To: clients}, isSilent},
		{network.Rule{Effect: network.Block, From: clients, To: server}, isSilent},
		{network.Rule{Effect: network.Block, From: server, To: clients}, works},
		{network.Rule{Effect: network.Reject, From: clients, To: server}, isRefused},
		{network.Rule{Effect: network.Reject, From: server, To: clients}, works},
		{network.Rule{Effect: network.Cut, From: clients, To: cluster.Hosts(r.Etcd[1])}, works},
	} {
		lift, err := r.Network.Impose(c.rule)
		testkit.Must(t, err)
		limit := patience
		if c.want == isSilent {
			limit = 300 * time.Millisecond
		}
		err = dial(limit)
		if !map[string]bool{
			works: err == nil, isRefused: errors.Is(err, syscall.ECONNREFUSED),
			isSilent: errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded),
		}[c.want] {
			t.Errorf("under %+v, dialling gives %v; want that it %s", c.rule, err, c.want)
		}
		r.metric("etcd_server_is_leader", r.Etcd[0]) // The observer is never cut off.
		testkit.Must(t, lift())
		testkit.Must(t, dial(patience))
	}
}

func TestStoreFaultsDoWhatTheySay(t *testing.T) {
	t.Parallel()
	const delay, giveUpAfter = 200 * time.Millisecond, time.Second
	r := prepare(t, cluster.Config{WithStore: true})
	dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(r.Network.Clients.IP)}}
	client := &http.Client{Transport: &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}, Timeout: giveUpAfter}
	ask := func() string {
		began := time.Now()
		response, err := client.Get(r.Store.Endpoint)
		if err != nil {
			return fmt.Sprint("timeout: ", os.IsTimeout(err))
		}
		testkit.Must(t, response.Body.Close())
		if response.StatusCode == http.StatusOK && time.Since(began) >= delay {
			return "late"
		}
		return response.Status
	}
	store := []string{schedule.Store}
	for want, fault := range map[string]schedule.Fault{
		"timeout: true":           {Kind: schedule.Cut, Targets: []string{schedule.Clients}, Peers: store},
		"503 Service Unavailable": {Kind: schedule.Unavailable, Targets: store},
		"late":                    {Kind: schedule.Slow, Targets: store, Delay: delay},
	} {
		// A cut must outlast the client's patience, or TCP would get through in the end.
		fault.For = 2 * giveUpAfter
		applied := make(chan error, 1)
		go func() { applied <- r.Apply(t.Context(), []schedule.Fault{fault}, []string{"unused"}, r.logf) }()
		r.await("the store gives "+want, func() bool { return ask() == want })
		testkit.Must(t, <-applied)
		r.await("the store is sound again", func() bool { return ask() == "200 OK" })
	}
}

func TestCuttingOffEtcdsLeaderDeposesIt(t *testing.T) {
	t.Parallel()
	r := start(t, shape(0, 0))
	var first *cluster.Process
	r.await("etcd has a leader", func() bool {
		leader, err := r.EtcdLeader(r.context())
		first = leader
		return err == nil
	})
	r.impose(network.Cut, only(first), r.Etcd)
	r.await("another member leads", func() bool {
		leader, err := r.EtcdLeader(r.context())
		return err == nil && leader != first
	})
}

func TestACrashIsReported(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	c, err := cluster.New(cluster.Config{Binary: "false", Dir: dir, Shape: schedule.Shape{schedule.Bookie: 1}})
	testkit.Must(t, err)
	testkit.Must(t, os.WriteFile(filepath.Join(dir, "bookie0.log"), []byte("panic: in an earlier life\n"), 0o600))
	testkit.Must(t, c.Heal())
	testkit.Eventually(t, "the exit is noticed", func() bool { return strings.Contains(fmt.Sprint(c.Crashes()), "bookie0 exited unasked") })
	testkit.WantError(t, c.Close(), "bookie0 exited unasked", "bookie0 crashed: panic: in an earlier life")
}
