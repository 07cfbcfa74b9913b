package harness

import (
	"context"
	"fmt"
	"os/exec"
	"path"
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"github.com/varve-io/varve/bench/internal/host"
)

var majorVersion = regexp.MustCompile(`/v\d+$`)

// Machine describes this one, with the data in dir.
func Machine(dir string) string {
	return fmt.Sprintf("%s, %d cores shared by client and server, %.0f GiB, %s, data on %s",
		host.CPUModel(), runtime.NumCPU(), host.MemoryBytes()/(1<<30), host.Kernel(), host.FileSystem(dir))
}

// VarveVersion is what the binary says.
func VarveVersion(ctx context.Context, binary string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	version, err := exec.CommandContext(ctx, binary, "--version").Output()
	if err != nil {
		return "", fmt.Errorf("cannot run %s: %w; build it with `make build`, or name it with -varve", binary, err)
	}
	return strings.TrimSpace(string(version)), nil
}

// ModuleVersion is the short name of a module that is linked in, with its version if the build recorded that.
func ModuleVersion(modulePath string) string {
	name := path.Base(majorVersion.ReplaceAllString(modulePath, ""))
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if module.Path == modulePath {
				return name + " " + module.Version
			}
		}
	}
	return name
}
