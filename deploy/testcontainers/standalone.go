package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"mvdan.cc/sh/v3/interp"
)

const (
	defaultConf = "/pulsar/conf/standalone.conf"
	// readyLines are what tests wait for in Pulsar's log. The one about functions is never printed.
	readyLines = `Varve is ready. For whatever waits for Pulsar's log:
  messaging service is ready
  Created namespace public/default
  Successfully updated the policies on namespace public/default
`
)

// runStandalone is bin/pulsar.
func runStandalone(ctx context.Context, args []string) error {
	conf, report, err := parseStandaloneArguments(args, cmp.Or(os.Getenv("PULSAR_STANDALONE_CONF"), defaultConf))
	if err != nil {
		return err
	}
	settings, err := readConf(conf)
	if err != nil {
		return err
	}
	t, err := translate(settings, os.TempDir())
	for _, line := range slices.Concat(report, unusedVariables(os.Environ(), settings), t.report) {
		fmt.Println("pulsar:", line)
	}
	if err != nil {
		return err
	}
	for from, to := range t.tlsPorts {
		listener, err := net.Listen("tcp", from)
		if err != nil {
			return err
		}
		go passOn(listener, to)
	}
	return supervise(ctx, t)
}

func parseStandaloneArguments(args []string, conf string) (_ string, report []string, err error) {
	if len(args) == 0 || args[0] != "standalone" {
		return "", nil, errors.New("this image runs Varve, and of this program has only `bin/pulsar standalone`; see `varve --help`")
	}
	wantsFunctions := true
	for args = args[1:]; len(args) > 0; args = args[1:] {
		option, value, _ := strings.Cut(args[0], "=")
		if len(args) > 1 && !strings.HasPrefix(args[1], "-") {
			value, args = args[1], args[1:]
		}
		switch option {
		case "-nfw", "--no-functions-worker":
			wantsFunctions = false
		case "-nss", "--no-stream-storage":
		case "-c", "--config":
			conf = value
		case "-a", "--advertised-address":
			report = append(report, "IGNORED "+option+": clients keep to the address that they dialled")
		case "--no-broker", "--only-broker":
			return "", nil, fmt.Errorf("%s is not supported; Varve's bookies and Pulsar's brokers do not work together, nor the reverse", option)
		default:
			report = append(report, "IGNORED "+option+": it has no effect on Varve")
		}
	}
	if wantsFunctions {
		report = append(report, "IGNORED the functions worker: Varve has no functions or connectors, and a wait for them will time out")
	}
	return conf, report, nil
}

// unusedVariables are those for Java, and settings that never reached the file. Pulsar would not use the latter either.
func unusedVariables(environment []string, conf map[string]string) (report []string) {
	settings := settingsAmong(environment, settingPrefix)
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if conf[key] != settings[key] {
			report = append(report, "IGNORED the variable for "+key+": run bin/apply-config-from-env.py conf/standalone.conf first, as with Pulsar")
		}
	}
	for _, pair := range environment {
		name, _, _ := strings.Cut(pair, "=")
		if strings.HasPrefix(name, "PULSAR_") && !strings.HasPrefix(name, settingPrefix) && name != "PULSAR_STANDALONE_CONF" {
			report = append(report, "IGNORED "+name+": it has no effect on Varve")
		}
	}
	return report
}

// supervise runs the server until it exits, and passes a stop on to it.
func supervise(ctx context.Context, t *translation) error {
	server := exec.Command("varve", append([]string{"standalone"}, t.flags...)...)
	server.Stdout, server.Stderr = os.Stdout, os.Stderr
	// In our group it would get a terminal's signal twice, and take that for an order to stop at once.
	server.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := server.Start(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = server.Process.Signal(syscall.SIGTERM) })()
	go announceWhenReady(t.httpAddr)
	err := server.Wait()
	if code := server.ProcessState.ExitCode(); code > 0 {
		return interp.ExitStatus(code)
	}
	return err
}

func announceWhenReady(address string) {
	direct := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	for range time.Tick(20 * time.Millisecond) {
		response, err := direct.Get("http://" + address + "/readyz")
		if err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK {
			fmt.Print(readyLines)
			return
		}
	}
}
