package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/internal/build"
)

func newVersion() *cobra.Command {
	return answering(&cobra.Command{
		Use: "version", Short: "Print this program's version and how it was built", Example: "  varve version -o json", Args: cobra.NoArgs,
	}, func(*cobra.Command, []string) (answer, error) { return describeBuild(build.Current()), nil })
}

func describeBuild(info build.Info) answer {
	result := said("varve %s, built with %s for %s", info.Version, info.Go, info.Platform).
		with("version", info.Version).with("modified", info.Modified).with("go", info.Go).with("platform", info.Platform)
	if info.Commit == "" {
		return result
	}
	date, changes := info.Date.Format(time.RFC3339), ""
	if info.Modified {
		changes = ", modified"
	}
	return result.with("commit", info.Commit).with("date", date).followedBy("commit " + info.Commit + " of " + date + changes + "\n")
}

func version() string { return build.Current().Version }
