package build

import (
	"runtime/debug"
	"testing"
	"time"
)

func TestOf(t *testing.T) {
	const commit, pseudo = "0123456789abcdef0123456789abcdef01234567", "v1.2.4-0.20260304050607-0123456789ab"
	date := time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC)
	checkout := func(modified string) []debug.BuildSetting {
		return []debug.BuildSetting{{Key: "vcs.revision", Value: commit}, {Key: "vcs.time", Value: "2026-03-04T05:06:07Z"}, {Key: "vcs.modified", Value: modified}}
	}
	varve := func(version string) debug.Module { return debug.Module{Path: module, Version: version} }
	other := debug.Module{Path: "example.com/shop", Version: "v9.0.0"}
	replaced := &debug.Module{Path: module, Version: "v1.2.3", Replace: &debug.Module{Path: "../varve"}}

	for name, c := range map[string]struct {
		stamp debug.BuildInfo
		want  Info
	}{
		"a checkout of a tag":  {debug.BuildInfo{Main: varve("v1.2.3"), Settings: checkout("false")}, Info{Version: "v1.2.3", Commit: commit, Date: date}},
		"a modified checkout":  {debug.BuildInfo{Main: varve(pseudo + "+dirty"), Settings: checkout("true")}, Info{Version: pseudo + "+dirty", Commit: commit, Date: date, Modified: true}},
		"an installed tag":     {debug.BuildInfo{Main: varve("v1.2.3")}, Info{Version: "v1.2.3"}},
		"an installed commit":  {debug.BuildInfo{Main: varve(pseudo)}, Info{Version: pseudo, Commit: commit[:12], Date: date}},
		"source without git":   {debug.BuildInfo{Main: varve("(devel)")}, Info{Version: Unversioned}},
		"in another program":   {debug.BuildInfo{Main: other, Deps: []*debug.Module{new(varve("v1.2.3"))}, Settings: checkout("true")}, Info{Version: "v1.2.3"}},
		"replaced by a folder": {debug.BuildInfo{Main: other, Deps: []*debug.Module{replaced}}, Info{Version: Unversioned}},
	} {
		c.stamp.GoVersion, c.want.Go, c.want.Platform = "go1.26.0", "go1.26.0", "darwin/arm64"
		c.stamp.Settings = append(c.stamp.Settings, debug.BuildSetting{Key: "GOOS", Value: "darwin"}, debug.BuildSetting{Key: "GOARCH", Value: "arm64"})
		if got := Of(&c.stamp); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
