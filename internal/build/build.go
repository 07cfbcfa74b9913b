// Package build says which build of Varve a binary is, from what the Go toolchain stamped on it.
package build

import (
	"cmp"
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"time"
)

const module = "github.com/varve-io/varve"

// Unversioned is the version of a build for which Go knew neither a module version nor a commit.
const Unversioned = "dev"

// Info describes a build.
type Info struct {
	// Version is a tag, a pseudo-version or Unversioned. It ends in +dirty if Modified.
	Version string
	// Commit and Date, the commit's, are zero where Go keeps neither, as when it installs a tag.
	Commit string
	Date   time.Time
	// Modified says that the checkout had changes that were not committed.
	Modified bool
	Go       string
	Platform string
}

// Current describes the running binary. In a program that imports Varve, the version and commit are still Varve's.
func Current() Info { return current() }

var current = sync.OnceValue(func() Info {
	stamp, ok := debug.ReadBuildInfo()
	if !ok {
		stamp = &debug.BuildInfo{GoVersion: runtime.Version()}
	}
	info := Of(stamp)
	info.Platform = runtime.GOOS + "/" + runtime.GOARCH
	return info
})

// pseudoVersion matches how Go names a commit that has no tag.
var pseudoVersion = regexp.MustCompile(`[-.](\d{14})-([0-9a-f]{12})$`)

// Of describes the binary that has the stamp.
func Of(stamp *debug.BuildInfo) Info {
	settings := map[string]string{}
	for _, setting := range stamp.Settings {
		settings[setting.Key] = setting.Value
	}
	info := Info{Version: cmp.Or(versionIn(stamp), Unversioned), Go: stamp.GoVersion, Platform: settings["GOOS"] + "/" + settings["GOARCH"]}
	if commit := settings["vcs.revision"]; commit != "" && stamp.Main.Path == module {
		info.Commit, info.Modified = commit, settings["vcs.modified"] == "true"
		info.Date, _ = time.Parse(time.RFC3339, settings["vcs.time"])
	} else if parts := pseudoVersion.FindStringSubmatch(info.Version); parts != nil {
		info.Commit = parts[2]
		info.Date, _ = time.Parse("20060102150405", parts[1])
	}
	return info
}

func versionIn(stamp *debug.BuildInfo) string {
	for _, linked := range append([]*debug.Module{&stamp.Main}, stamp.Deps...) {
		// What replaces a module is not the version that was asked for.
		if linked.Path == module && linked.Replace == nil && strings.HasPrefix(linked.Version, "v") {
			return linked.Version
		}
	}
	return ""
}
