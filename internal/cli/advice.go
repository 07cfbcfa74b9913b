package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// What to do next, for the errors that come from elsewhere and do not say.

// whereToLook is for what a server has not found. The first that matches counts.
var whereToLook = []struct {
	reason *regexp.Regexp
	advice string
}{
	{regexp.MustCompile(`((?:non-)?persistent://.+?) has no subscription`), "`varve subscription list $1` shows those that it has"},
	{regexp.MustCompile(`tenant \S+ does not exist`), "`varve tenant list` shows those that do"},
	{regexp.MustCompile(`namespace ([^/ ]+)/\S+ does not exist`), "`varve namespace list $1` shows those that do"},
	{regexp.MustCompile(`persistent://([^/]+/[^/]+)/.* does not exist`), "`varve topic list $1` shows those that do"},
	{regexp.MustCompile(`(\S+) has no bundle`), "`varve namespace bundles $1` lists them"},
	{regexp.MustCompile(`has no schema`), "`varve schema upload` gives it one"},
	{regexp.MustCompile(`the schema of (.+?) has no version`), "`varve schema list $1` shows those that it has"},
	{regexp.MustCompile(`((?:non-)?persistent://.+?) has no (?:entry|ledger)`), "`varve topic peek $1` shows the oldest id, and `varve topic find` others"},
	{regexp.MustCompile(`there is no transaction`), "`varve transaction list` shows those that are open"},
	{regexp.MustCompile(`there is no (bookie|broker)`), "`varve cluster status` lists them"},
	{regexp.MustCompile(`answered 404|no route`), "check that --admin-url is the HTTP address of a Varve broker or standalone server"},
}

func adviceOn(refused *refusedError) string {
	switch {
	case refused.status == http.StatusForbidden:
		return "use the credentials of a role that may"
	case refused.status >= http.StatusInternalServerError:
		return "see `varve cluster status` and the server's log"
	case refused.status == http.StatusNotFound:
		for _, known := range whereToLook {
			// Whoever made a topic chose its name, and the advice is for pasting.
			if match := known.reason.FindStringSubmatch(cmp.Or(refused.Detail, refused.Reason)); match != nil {
				return strings.Replace(known.advice, "$1", shellWord(match[len(match)-1]), 1)
			}
		}
	}
	return ""
}

// Cobra's words for flags that are missing, and for those that clash.
var (
	oneFlagWanted = regexp.MustCompile(`^at least one of the flags in the group \[(.*)\] is required$`)
	flagsWanted   = regexp.MustCompile(`^required flag\(s\) "(.*)" not set$`)
	flagsClash    = regexp.MustCompile(`^if any flags in the group .* \[(.*)\] were all set$`)
)

func describeFailure(command *cobra.Command, code int, err error) string {
	text, help := err.Error(), fmt.Sprintf("; see `%s --help`", command.CommandPath())
	if match := oneFlagWanted.FindStringSubmatch(text); match != nil {
		return "give --" + strings.ReplaceAll(match[1], " ", " or --") + help
	} else if match := flagsWanted.FindStringSubmatch(text); match != nil {
		return "give --" + strings.ReplaceAll(match[1], `", "`, " and --") + help
	} else if match := flagsClash.FindStringSubmatch(text); match != nil {
		return "--" + strings.ReplaceAll(match[1], " ", " and --") + " do not go together" + help
	}
	hasAdvice := strings.Contains(text, "`") || strings.Contains(text, " --")
	if refused, ok := errors.AsType[*refusedError](err); ok && !hasAdvice && adviceOn(refused) != "" {
		text += "; " + adviceOn(refused)
	}
	if context := flagText(command, contextFlag); context != "" && (code == exitUnreachable || code == exitDenied) {
		text += fmt.Sprintf(" (the context is %s)", context)
	}
	return text
}

// flagsMeant are for a flag that a command lacks, and other commands or tools have.
var flagsMeant = map[string]struct{ flag, usage string }{
	"url": {adminURLFlag, "--admin-url, the server's HTTP address"}, adminURLFlag: {urlFlag, "--url, the server's Pulsar address"},
	"json": {outputFlag, "-o json"}, "format": {outputFlag, "-o"},
}

func explainFlagError(command *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	if meant, known := flagsMeant[unknown.GetSpecifiedName()]; known && command.Flag(meant.flag) != nil {
		return fmt.Errorf("%w; this command takes %s", err, meant.usage)
	}
	var known []string
	command.Flags().VisitAll(func(flag *pflag.Flag) { known = append(known, flag.Name) })
	return fmt.Errorf("%w; %s", err, didYouMean("--", nearest(known, unknown.GetSpecifiedName())))
}

func didYouMean(prefix, meant string) string {
	if meant == "" {
		return "--help lists the flags"
	}
	return "did you mean " + prefix + meant + "?"
}

// nearest returns the name that a wrong one is probably a misspelling of, or "".
func nearest(known []string, wrong string) (found string) {
	bare := strings.NewReplacer("-", "", "_", "", " ", "")
	typed := bare.Replace(strings.ToLower(wrong))
	if len(typed) > 64 {
		return ""
	}
	least := min(len(typed)/3, 3) + 1
	for _, name := range known {
		if distance := editDistance(typed, bare.Replace(name)); distance < least && name != wrong {
			found, least = name, distance
		}
	}
	return found
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
