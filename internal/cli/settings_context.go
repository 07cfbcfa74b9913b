package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/varve-io/varve/internal/cli/contexts"
	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/names"
)

// How a context's settings reach a command's flags.

const (
	contextFlag = "context"
	// otherSide starts the names of the flags for a command's second cluster.
	otherSide = "to-"
	// fromContextMark is on the flags that a context has set.
	fromContextMark = "varve-from-context"
	// newContextMark is on the addresses of a context that is being created.
	newContextMark = "varve-new-context"
)

// clusterFlags say which cluster is meant.
var clusterFlags = []string{urlFlag, adminURLFlag, contextFlag, otherSide + adminURLFlag, otherSide + contextFlag}

// alternatives stand in for each other, so the one of the higher rank must win over both.
var alternatives = map[string]string{"token": "token-file", "token-file": "token"}

func isAddress(name string) bool { return name == urlFlag || name == adminURLFlag }

// isForAnotherCluster spots credentials that come with an address or a context which a context of a higher rank has replaced.
func (s *settings) isForAnotherCluster(name string) bool {
	key, isOtherSide := strings.CutPrefix(name, otherSide)
	prefix := ""
	if isOtherSide {
		prefix = otherSide
	}
	context, address := prefix+contextFlag, s.named[prefix+urlFlag]+s.named[prefix+adminURLFlag]
	return s.closed[context] && slices.Contains(contexts.Keys, key) &&
		(address != "" || s.named[context] != "" && s.named[context] != flagText(s.command, context))
}

// neededAddress is the key of the one that the command goes to, and its flag.
func (s *settings) neededAddress(prefix string) (key, flag string) {
	if s.flags.Lookup(prefix+urlFlag) != nil {
		return urlFlag, prefix + urlFlag
	}
	return adminURLFlag, prefix + adminURLFlag
}

func (s *settings) loadContexts() (*contexts.File, error) {
	return contexts.Load(contexts.Path(func(name string) string { return s.variables[name] }))
}

func (s *settings) applyNamedContexts() error {
	for _, prefix := range []string{"", otherSide} {
		name := flagText(s.command, prefix+contextFlag)
		if name == "" || s.closed[prefix+contextFlag] {
			continue
		}
		// Only on the command line is a context with another address plainly meant, and its token with it.
		if _, address := s.neededAddress(prefix); !isTyped(s.flags, prefix+contextFlag) && slices.ContainsFunc([]string{address, "from-member", "from-dir"}, s.flags.Changed) {
			s.flags.Lookup(prefix + contextFlag).Value = flagvalue.Text(new(""), "name", contexts.CheckName)
			continue
		}
		file, err := s.loadContexts()
		if err != nil {
			return err
		} else if err := s.applyContext(file, name, prefix); err != nil {
			return err
		}
	}
	return nil
}

// applyCurrentContext stands back for any other address, which must not be sent the context's credentials.
func (s *settings) applyCurrentContext() error {
	if s.flags.Lookup(contextFlag) == nil || s.closed[contextFlag] || s.hasAddress ||
		slices.ContainsFunc([]string{urlFlag, adminURLFlag, "from-member", "from-dir"}, s.flags.Changed) {
		return nil
	}
	file, err := s.loadContexts()
	if err != nil || file.Current == "" {
		return err
	}
	// As if it were typed, so that an undo names it: by then another may be current.
	return cmp.Or(s.applyContext(file, file.Current, ""), s.flags.Set(contextFlag, file.Current))
}

func (s *settings) applyContext(file *contexts.File, name, prefix string) error {
	c := file.Find(name)
	if c == nil {
		return errNoContext(file, name)
	}
	s.closed[prefix+contextFlag] = true
	if needed, flag := s.neededAddress(prefix); c.Settings[needed] == "" && !s.flags.Changed(flag) {
		return fmt.Errorf("context %s has no %s, which this command needs; add it with `varve context set %[1]s --%[2]s ADDRESS`", name, needed)
	}
	for _, key := range contexts.Keys {
		flag, value := s.flags.Lookup(prefix+key), c.Settings[key]
		other, hasAlternative := alternatives[key]
		if flag != nil && value != "" && s.isOpen(flag) && (!hasAlternative || !s.flags.Changed(prefix+other)) {
			if err := set(flag, value); err != nil {
				return fmt.Errorf("contexts file %s: line %d: %s: %w", file.Path, c.Lines[key], key, err)
			}
			mark(s.command, fromContextMark, flag.Name)
		}
		// An address of a lower rank may be another cluster's.
		if isAddress(key) || hasAlternative && c.Settings[other] != "" {
			s.closed[prefix+key] = true
		}
	}
	return nil
}

func errNoContext(file *contexts.File, name string) error {
	var known []string
	for _, c := range file.Contexts {
		known = append(known, c.Name)
	}
	if len(known) == 0 {
		return coded(exitNotFound, fmt.Errorf("there is no context %s, nor any other; `varve context create` saves one", names.Quote(name)))
	}
	return coded(exitNotFound, fmt.Errorf("there is no context %s; %s has %s, and `varve context use` chooses among them", names.Quote(name), file.Path, listed(known)))
}
