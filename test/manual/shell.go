package manual

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// A word may have quotes and escapes. A | within one parts alternatives, as in list|create.
	shellToken = regexp.MustCompile(`#.*|\\\n|[<$]\(|\d?(?:>>?|<)&?|&&|\|\||[;&|()\n]|(?:'[^']*'|"[^"]*"|\\.|\|\w|[^\s;&|()<>'"\\])+`)
	quoted     = regexp.MustCompile(`'[^']*'|"[^"]*"|\\.`)
	redirect   = regexp.MustCompile(`^\d?(>>?|<)&?$`)
	// What may come before the name of a program.
	preamble = regexp.MustCompile(`^(\w+=.*|!|\{|do|then|else|if|until|while|exec|sudo|time|\.ci/with-docker)$`)
)

// Invocations gives the arguments of each call of a program in some shell. They are not expanded.
// It knows that what follows "kubectl exec ... --" is a command, and that Compose's service "client" is varve.
func Invocations(script, program string) (all [][]string) {
	for _, words := range simpleCommands(script) {
		for len(words) > 1 && preamble.MatchString(words[0]) {
			words = words[1:]
		}
		if at := slices.Index(words, "--"); words[0] == "kubectl" && at >= 0 && at < len(words)-1 {
			words = words[at+1:]
		} else if at := slices.Index(words, "client"); words[0] == "docker" && slices.Contains(words[:max(at, 0)], "run") {
			words = append([]string{"varve"}, words[at+1:]...)
		}
		if words[0] == program || strings.HasSuffix(words[0], "bin/"+program) || words[0] == "./"+program {
			all = append(all, words[1:])
		}
	}
	return all
}

func simpleCommands(script string) (commands [][]string) {
	var words []string
	tokens := shellToken.FindAllString(script+"\n", -1)
	for i := 0; i < len(tokens); i++ {
		switch token := tokens[i]; {
		case token[0] == '#' || token == "\\\n":
		case redirect.MatchString(token):
			i++
		case slices.Contains([]string{"<(", "$(", "&&", "||", ";", "&", "|", "(", ")", "\n"}, token):
			if len(words) > 0 {
				commands, words = append(commands, words), nil
			}
		default:
			words = append(words, quoted.ReplaceAllStringFunc(token, func(part string) string {
				if part[0] == '\\' {
					return part[1:]
				}
				return part[1 : len(part)-1]
			}))
		}
	}
	return commands
}

// Loopback matches the addresses that a test replaces with free ones.
var Loopback = regexp.MustCompile(`(?:127\.0\.0\.1|localhost):(\d+)`)

var (
	comment = regexp.MustCompile(`(?m)(^|\s)#.*`)
	// What only looks like an address or a path, or leads to the test's own folder.
	harmless = regexp.MustCompile(`(tenant|cluster|persistent)://|id:\d+:\d+|\d\d:\d\d|"?file://\$PWD|/dev/null|([\w+]+://)?` + Loopback.String())
	outside  = regexp.MustCompile(`\w+://\S*|[\w.\]-]+:\d{2,5}\b|(^|[\s='"<>])/\w\S*|(?i:[-_](url|etcd|addr|endpoint|nodes|from-member))[= ]+[^\s\x00]+|--offload-instance-role|(?m:^\s*(make|go|git|docker|kubectl|helm|sudo)\b)`)
)

// Outside gives the first thing in a block that is not a test's own: another host, a default port, a path from the root, or a
// program that builds or deploys.
func (b Block) Outside() string {
	return strings.TrimSpace(outside.FindString(harmless.ReplaceAllString(comment.ReplaceAllString(b.Given+b.Text, ""), "\x00")))
}
