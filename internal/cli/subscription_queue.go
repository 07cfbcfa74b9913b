package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/queuerule"
	"github.com/varve-io/varve/internal/queuewire"
	"github.com/varve-io/varve/internal/units"
)

func addBindingFlags(command *cobra.Command, into *[]queue.Binding) {
	for _, flag := range []struct {
		kind                         queue.BindingKind
		name, letter, typeName, help string
	}{
		{queue.ByKey, "key", "k", "key", "messages with exactly this key"},
		{queue.ByPattern, "pattern", "", "pattern", "keys such as eu.*.paid or eu.#, where * is one word and # is any number"},
		{queue.ByAll, "match-all", "", "conditions", "messages with all of some properties, as in 'region=eu&tier=gold'; a bare name takes any value"},
		{queue.ByAny, "match-any", "", "conditions", "messages with any of some properties, as in 'tag=a&tag=b'"},
	} {
		command.Flags().VarP(flagvalue.Each(flag.typeName, func(text string) error {
			b, err := queue.ParseBinding(flag.kind, text)
			*into = append(*into, b)
			return cmp.Or(flagvalue.CheckUTF8(text), err)
		}), flag.name, flag.letter, "a binding: "+flag.help)
	}
}

// queueFlags are the settings that a command changes. Each takes "none" to remove it.
type queueFlags struct {
	bindings []queue.Binding
	changes  []func(*queue.Settings)
}

func (f *queueFlags) any() bool { return len(f.bindings)+len(f.changes) > 0 }

func (f *queueFlags) apply(settings queue.Settings) *queue.Settings {
	for _, change := range f.changes {
		change(&settings)
	}
	settings.Bind(f.bindings...)
	return &settings
}

func settingFlag[T any](f *queueFlags, command *cobra.Command, name, help string, of flagvalue.Value[T], set func(*queue.Settings, T)) {
	command.Flags().Var(flagvalue.Func(of.Type(), func(text string) (err error) {
		var parsed T
		if text != "none" {
			parsed, err = of.Parse(text)
		}
		f.changes = append(f.changes, func(s *queue.Settings) { set(s, parsed) })
		return err
	}), name, help)
}

func (f *queueFlags) add(command *cobra.Command) {
	addBindingFlags(command, &f.bindings)
	topic, duration, count := flagvalue.Text(nil, "topic", isTopic), flagvalue.Duration(nil, time.Millisecond), flagvalue.Count(nil, 1)
	settingFlag(f, command, "unmatched", "also take what no subscription's binding matches", flagvalue.New(nil, "bool", strconv.ParseBool, strconv.FormatBool), func(s *queue.Settings, on bool) { s.Unmatched = on })
	command.Flags().Lookup("unmatched").NoOptDefVal = "true"
	settingFlag(f, command, "forward", "send its messages to this topic, in place of its consumers", topic, func(s *queue.Settings, to string) { s.Forward = to })
	settingFlag(f, command, "dead-letter", "the topic for messages that it gives up on; without one they are dropped", topic, func(s *queue.Settings, to string) { s.DeadLetter = to })
	settingFlag(f, command, "max-deliveries", "give up on a message that has come back so often", count, func(s *queue.Settings, n int64) { s.MaxDeliveries = int(n) })
	settingFlag(f, command, "backoff", "the wait before a message's second delivery", duration, func(s *queue.Settings, d time.Duration) { s.Backoff = d })
	settingFlag(f, command, "max-backoff", "double the wait each time, up to this", duration, func(s *queue.Settings, d time.Duration) { s.MaxBackoff = d })
	settingFlag(f, command, "ack-deadline", "take a message back that has been with a consumer for so long", duration, func(s *queue.Settings, d time.Duration) { s.AckDeadline = d })
	settingFlag(f, command, "ttl", "give up on a message so long after it was stored, or due", duration, func(s *queue.Settings, d time.Duration) { s.TTL = d })
	settingFlag(f, command, "max-messages", "the most that may wait for a consumer, in each partition", count, func(s *queue.Settings, n int64) { s.MaxMessages = n })
	settingFlag(f, command, "max-bytes", "the most payload that may wait for a consumer, in each partition", flagvalue.Size(nil, 1), func(s *queue.Settings, n int64) { s.MaxBytes = n })
	settingFlag(f, command, "overflow", "at such a limit: drop or dead-letter the oldest, or refuse publishers", flagvalue.Text(nil, "action", func(text string) error {
		if !slices.Contains([]queue.Overflow{queue.DropOldest, queue.DeadLetterOldest, queue.RefusePublishers}, queue.Overflow(text)) {
			return fmt.Errorf("%s is not drop, dead-letter or refuse", names.Quote(text))
		}
		return nil
	}), func(s *queue.Settings, action string) { s.Overflow = queue.Overflow(action) })
}

// settings is nil for a subscription that has none.
func (a admin) settings(s subscription) (*queue.Settings, error) {
	var shown queuewire.Shown
	if err := a.get(s.path()+"/queue", &shown); err != nil {
		return nil, err
	}
	return shown.Queue.Parse()
}

func (a admin) showSettings(s subscription) (answer, error) {
	settings, err := a.settings(s)
	if err != nil {
		return answer{}, err
	}
	return describeSettings(s, settings), nil
}

func describeSettings(s subscription, given *queue.Settings) answer {
	if given == nil {
		return answer{fmt.Sprintf("There are no settings on %v.\n", s), fields{"settings": nil}}
	}
	settings := *given
	var text strings.Builder
	for _, b := range settings.Bindings {
		fmt.Fprintf(&text, "%s\t%s\n", b.Kind, printable(strings.TrimPrefix(b.String(), string(b.Kind)+" ")))
	}
	if !queuerule.Binds(&settings) {
		text.WriteString("bindings\tnone, so it takes every message\n")
	}
	settings.Bindings = nil
	properties := settings.Properties()
	if delete(properties, "varve.queue"); settings.MaxBytes > 0 {
		properties["varve.max-bytes"] = units.Size(settings.MaxBytes).String()
	}
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		fmt.Fprintf(&text, "%s\t%s\n", name[strings.LastIndexByte(name, '.')+1:], printable(properties[name]))
	}
	return answer{align(text.String()), fields{"settings": queuewire.JSONOf(given)}}
}

func newSubscriptionShow() *cobra.Command {
	return subscriptionCommand(&cobra.Command{
		Use: "show TOPIC SUBSCRIPTION", Short: "Show a subscription's bindings and other settings", Example: "  varve subscription show orders billing",
	}, admin.showSettings)
}

func newSubscriptionSet() *cobra.Command {
	var (
		flags queueFlags
		anew  bool
	)
	// changed gives nil for no settings.
	changed := func(now *queue.Settings) *queue.Settings {
		if !flags.any() {
			return nil
		} else if anew || now == nil {
			now = &queue.Settings{}
		}
		return flags.apply(*now)
	}
	command := destructiveCommand(&cobra.Command{
		Use:   "set TOPIC SUBSCRIPTION",
		Short: "Change a subscription's settings while it runs: dead letters, retries, expiry and limits",
		Long: `Change some of a subscription's settings while it runs, and leave the others. Give
"none" to remove one. You must be allowed to publish to any topic that they name.`,
		Example: "  varve subscription set orders billing --max-deliveries 5 --backoff 1s --max-backoff 1m --dead-letter orders-dead\n" +
			"  varve subscription set orders billing --ttl 1h --dry-run\n  varve subscription set orders billing --ttl none",
		Args: takes(isTopic, isSubscription),
		PreRunE: func(*cobra.Command, []string) error {
			if !flags.any() && !anew {
				return errors.New("name a setting to change; --help lists them")
			}
			return nil
		},
	}, onSubscription(func(server admin, s subscription) (answer, error) {
		now, err := server.settings(s)
		if err != nil {
			return answer{}, err
		}
		return server.foreseeSettings(s, now, changed(now))
	}), onSubscription(func(server admin, s subscription) (answer, error) {
		now, err := server.settings(s)
		if after := changed(now); err == nil && after == nil {
			err = server.call(http.MethodDelete, s.path()+"/queue", "", nil)
		} else if err == nil {
			err = server.call(http.MethodPut, s.path()+"/queue", asJSON(queuewire.JSONOf(after)), nil)
		}
		if err != nil {
			return answer{}, err
		}
		return server.showSettings(s)
	}))
	flags.add(command)
	command.Flags().BoolVar(&anew, "clear", false, "remove all its settings first")
	return command
}

func rebindCommand(command *cobra.Command, change func(admin, subscription, []queue.Binding) (queuewire.Rebind, error)) *cobra.Command {
	var bindings []queue.Binding
	addBindingFlags(command, &bindings)
	command.MarkFlagsOneRequired("key", "pattern", "match-all", "match-any")
	return subscriptionCommand(command, func(server admin, s subscription) (answer, error) {
		body, err := change(server, s, bindings)
		if err == nil {
			err = server.call(http.MethodPost, s.path()+"/bindings", asJSON(body), nil)
		}
		if err != nil {
			return answer{}, err
		}
		return server.showSettings(s)
	})
}

func newSubscriptionBind() *cobra.Command {
	return rebindCommand(&cobra.Command{
		Use:   "bind TOPIC SUBSCRIPTION",
		Short: "Add bindings, which decide what a subscription gets",
		Long: `Add bindings. A subscription that has any gets only the messages that match one.
They apply to what is published from now on, and leave its backlog as it is.
A binding is not access control: whoever may consume may change it.`,
		Example: "  varve subscription bind orders europe --pattern 'eu.#' --match-all 'region=eu&tier=gold'",
	}, func(_ admin, _ subscription, bindings []queue.Binding) (queuewire.Rebind, error) {
		return queuewire.Rebind{Add: bindings}, nil
	})
}

func newSubscriptionUnbind() *cobra.Command {
	return rebindCommand(&cobra.Command{
		Use:     "unbind TOPIC SUBSCRIPTION",
		Short:   "Remove bindings; without its last, a subscription gets everything",
		Example: "  varve subscription unbind orders europe --pattern 'eu.#'",
	}, func(server admin, s subscription, bindings []queue.Binding) (queuewire.Rebind, error) {
		settings, err := server.settings(s)
		for _, b := range bindings {
			if err == nil && (settings == nil || !slices.ContainsFunc(settings.Bindings, b.Equal)) {
				err = coded(exitNotFound, fmt.Errorf("%v has no binding %s; `varve subscription show` lists those that it has", s, names.Quote(b.String())))
			}
		}
		return queuewire.Rebind{Remove: bindings}, err
	})
}
