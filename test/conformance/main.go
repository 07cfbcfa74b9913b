// Command conformance runs pulsar-client-go's own tests, unmodified, each against a fresh Varve, and
// compares the failures with a list of known ones. docs/compatibility.md describes the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"syscall"
	"time"
)

type options struct {
	varve, repository, knownFile, logs string
	selection                          selection
	parallel                           int
	namespaces, verbose                bool
	timeout, knownTimeout              time.Duration
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if len(os.Args) == 2 && os.Args[1] == workerArgument {
		err = serveAsWorker(ctx)
	} else {
		err = conform(ctx, parseOptions())
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "conformance:", err)
		os.Exit(1)
	}
}

func parseOptions() (o options) {
	flag.StringVar(&o.varve, "varve", "../../bin/varve", "the server's `binary`")
	flag.StringVar(&o.repository, "module", "../..", "the `directory` whose go.mod chooses the client's version")
	flag.StringVar(&o.knownFile, "known", "known-failures.txt", "the `file` of known failures")
	flag.StringVar(&o.logs, "logs", os.TempDir(), "keep failed tests' output and server logs in a new folder of this `directory`")
	flag.Func("run", "run only the tests that match this `regexp`; a name looks like pulsar.TestProducerConsumer", func(text string) (err error) {
		o.selection.pattern, err = regexp.Compile(text)
		return err
	})
	flag.Func("slice", "run only part `K/N` of the tests, chosen by a hash of their names", o.selection.setSlice)
	flag.StringVar(&o.selection.image, "image", "", "run only the tests that start a container, with this `image` for Pulsar's; needs Docker")
	flag.IntVar(&o.parallel, "parallel", 32, "how many tests run at once, given namespaces")
	flag.BoolVar(&o.namespaces, "namespaces", true, "give each test a network namespace, if the system allows it")
	flag.DurationVar(&o.timeout, "timeout", 3*time.Minute, "how long a test may take")
	flag.DurationVar(&o.knownTimeout, "known-timeout", 15*time.Second, "how long a known failure may take")
	flag.BoolVar(&o.verbose, "v", false, "print every test's result")
	flag.Parse()
	if flag.NArg() > 0 || o.parallel < 1 || o.timeout <= 0 || o.knownTimeout <= 0 {
		fmt.Fprintln(os.Stderr, "conformance takes only flags, and its counts and timeouts must be positive")
		os.Exit(2)
	}
	return o
}

func conform(ctx context.Context, o options) (err error) {
	began := time.Now()
	known, err := readKnownFailures(o.knownFile)
	if err != nil {
		return err
	}
	s := scheduler{options: o, known: known}
	if o.selection.image != "" {
		if s.image, err = labelImage(ctx, o.selection.image); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, s.image.remove()) }()
	} else if err := errors.Join(s.findServer(), s.chooseIsolation(ctx)); err != nil {
		return err
	}
	if s.scratch, err = os.MkdirTemp("", "varve-conformance-scratch"); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(s.scratch) }()

	version, all, err := buildSuite(ctx, o.repository, s.scratch)
	if err != nil {
		return err
	}
	chosen := o.selection.of(all)
	if len(chosen) == 0 {
		return errors.New("no test is selected")
	}
	fmt.Printf("pulsar-client-go %s: built in %v; running %d of its %d tests, %d at a time\n",
		version, time.Since(began).Round(time.Second), len(chosen), len(all), s.parallel)
	if s.logs, err = newLogFolder(o.logs); err != nil {
		return err
	}
	defer func() { _ = os.Remove(s.logs) }() // Only if it is empty.
	results, err := s.runAll(ctx, chosen)
	if err != nil {
		return err
	}
	differences := compare(known, all, results)
	fmt.Println(report(results, known, differences, s.logs))
	fmt.Printf("took %v\n", time.Since(began).Round(time.Second))
	if len(differences) > 0 {
		return fmt.Errorf("the results differ from %s", o.knownFile)
	}
	return nil
}

func newLogFolder(parent string) (string, error) {
	parent, err := filepath.Abs(parent)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return "", err
	}
	return os.MkdirTemp(parent, "varve-conformance-logs")
}
