package cli

import (
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

func newVersion() *cobra.Command {
	return answering(&cobra.Command{
		Use: "version", Short: "Print this program's version", Example: "  varve version -o json", Args: cobra.NoArgs,
	}, func(*cobra.Command, []string) (answer, error) {
		platform := runtime.GOOS + "/" + runtime.GOARCH
		return said("varve %s, built with %s for %s", version(), runtime.Version(), platform).
			with("version", version()).with("go", runtime.Version()).with("platform", platform), nil
	})
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return "dev"
}
