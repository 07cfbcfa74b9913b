package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// profiled saves WORKLOAD-PART-NODE-N.cpu.pprof and .heap.pprof.
func (t *trial) profiled(ctx context.Context, name string, nodes []node, part func() error) error {
	if t.profileDir == "" {
		return part()
	}
	var profiles []*cpuProfile
	defer func() {
		for _, p := range profiles {
			_ = p.socket.Close()
		}
	}()
	for _, n := range nodes {
		if n.api == "" {
			continue
		}
		p, err := startCPUProfile(ctx, n)
		if err != nil {
			return err
		}
		profiles = append(profiles, p)
	}
	err := part()
	for _, p := range profiles {
		err = errors.Join(err, p.socket.CloseWrite())
	}
	for _, p := range profiles {
		err = errors.Join(err, t.saveProfiles(ctx, strings.ReplaceAll(name, " ", "-")+"-"+p.of.name, p))
	}
	return err
}

// cpuProfile covers a part whose length is not known beforehand: Go's handler
// ends a profile early, and still sends it, when its client shuts its half of the connection.
type cpuProfile struct {
	of     node
	socket *net.TCPConn
}

func startCPUProfile(ctx context.Context, of node) (*cpuProfile, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, string(of.api)+"/debug/pprof/profile?seconds=86400", nil)
	if err != nil {
		return nil, err
	}
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", request.URL.Host)
	if err != nil {
		return nil, err
	}
	if err := request.Write(socket); err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	return &cpuProfile{of, socket.(*net.TCPConn)}, nil
}

func (p *cpuProfile) read() ([]byte, error) {
	if err := p.socket.SetReadDeadline(time.Now().Add(time.Minute)); err != nil {
		return nil, err
	}
	response, err := http.ReadResponse(bufio.NewReader(p.socket), nil)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answers %s", response.Status)
	}
	return io.ReadAll(response.Body)
}

func (t *trial) saveProfiles(ctx context.Context, name string, cpu *cpuProfile) error {
	save := func(suffix string, fetch func() ([]byte, error)) error {
		profile, err := fetch()
		if err != nil {
			return fmt.Errorf("profiling %s: %w", cpu.of.name, err)
		}
		file, err := t.createBesideProfiles(name, suffix)
		if err != nil {
			return err
		}
		_, err = file.Write(profile)
		return errors.Join(err, file.Close())
	}
	if err := save(".cpu.pprof", cpu.read); err != nil {
		return err
	}
	return save(".heap.pprof", func() ([]byte, error) { return cpu.of.api.HeapProfile(ctx) })
}

func (t *trial) createBesideProfiles(name, suffix string) (*os.File, error) {
	if err := os.MkdirAll(t.profileDir, 0o755); err != nil {
		return nil, err
	}
	t.profiles[name+suffix]++
	return os.Create(filepath.Join(t.profileDir, fmt.Sprintf("%s-%s-%d%s", t.name, name, t.profiles[name+suffix], suffix)))
}
