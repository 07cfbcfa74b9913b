// Command dist builds a release from the checkout that it is run in: an archive for each platform, an image for each
// of Linux's, and their checksums. The same commit and version of Go give the same bytes. See docs/install.md.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
)

const mainPackage = "./cmd/varve"

var platforms = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64"}

func main() {
	var r release
	flag.StringVar(&r.dir, "out", "dist", "the `directory` to write to")
	flag.StringVar(&r.image, "image", "", "the `name:tag` of the image, which is also tagged with the version; with none, no image is written")
	flag.BoolVar(&r.quick, "quick", false, "keep to the caller's GOFLAGS, and so to its build cache; the result is not reproducible")
	chosen := flag.String("platforms", strings.Join(platforms, ","), "the `list` of those to build for")
	onlyNotices := flag.Bool("notices", false, "only print the third-party notices")
	flag.Parse()

	if err := run(&r, strings.Split(*chosen, ","), *onlyNotices); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func run(r *release, chosen []string, onlyNotices bool) error {
	var targets []platform
	for _, name := range chosen {
		system, arch, _ := strings.Cut(name, "/")
		// The notices are for `make image`, which builds for whatever the Docker daemon runs on.
		if !onlyNotices && !slices.Contains(platforms, name) {
			return fmt.Errorf("%q is not one of %s", name, strings.Join(platforms, ", "))
		}
		targets = append(targets, platform{system, arch})
	}
	if !onlyNotices {
		return r.write(targets)
	}
	if len(targets) != 1 {
		return errors.New("-notices needs one platform in -platforms")
	}
	text, err := notices(".", mainPackage, targets[0])
	if err == nil {
		_, err = os.Stdout.Write(text)
	}
	return err
}

type platform struct{ os, arch string }

func (p platform) String() string { return p.os + "-" + p.arch }

// environment pins what a developer may have set, and would change the binary or the processors that run it.
func (p platform) environment() []string {
	return []string{"GOOS=" + p.os, "GOARCH=" + p.arch, "CGO_ENABLED=0", "GOAMD64=v1", "GOARM64=v8.0", "GOFIPS140=off", "GOWORK=off"}
}

// goCommand returns what the command prints.
func goCommand(dir string, environment []string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), environment...), &stderr
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("go %s: %w\n%s", strings.Join(args, " "), err, &stderr)
	}
	return output, nil
}
