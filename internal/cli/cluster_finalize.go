package cli

import (
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/metastore"
)

func newClusterFinalize() *cobra.Command {
	return destructiveCommand(&cobra.Command{
		Use:   "finalize",
		Short: "End an upgrade, and let the new release write its newer formats",
		Long: `End an upgrade, and let the new release write its newer formats. Until then any node can be rolled back, and
afterwards none can. It is refused while a broker or a bookie, even one that is down, has an older release.`,
		Example: "  varve cluster finalize --dry-run\n  varve cluster finalize",
		Args:    cobra.NoArgs,
	}, foreseeFinalize, func(server admin, _ []string) (answer, error) {
		var done verbatim[struct{ PreviousFormatVersion, FormatVersion uint32 }]
		if err := server.call(http.MethodPost, clusterStatusPath+"/finalize", "", &done); err != nil {
			return answer{}, err
		} else if done.part.PreviousFormatVersion == done.part.FormatVersion {
			return answer{nothingToFinalize(done.part.FormatVersion) + "\n", done}, nil
		}
		return answer{fmt.Sprintf("The cluster now uses format version %d, and cannot be rolled back to a release that lacks it.\n", done.part.FormatVersion), done}, nil
	})
}

func nothingToFinalize(version uint32) string {
	return fmt.Sprintf("The cluster uses format version %d, and no node knows a newer one.", version)
}

func foreseeFinalize(server admin, _ []string) (answer, error) {
	var survey metastore.FormatSurvey
	if err := server.get(clusterStatusPath+"/formats", &survey); err != nil {
		return answer{}, err
	}
	var summary []string
	for _, node := range survey.Behind() {
		summary = append(summary, fmt.Sprintf("Is refused, since %s knows only format version %d.", printable(node.String()), node.Newest))
	}
	if survey.Newest == survey.InUse {
		summary = []string{nothingToFinalize(survey.InUse)}
	} else if len(summary) == 0 {
		summary = []string{fmt.Sprintf("Raises the format version from %d to %d, for good. No older release can run in the cluster afterwards.", survey.InUse, survey.Newest)}
	}
	return forecast("finalizing the cluster", summary...).with("formatVersion", survey.InUse).with("newestFormatVersion", survey.Newest).with("nodes", survey.Nodes), nil
}
