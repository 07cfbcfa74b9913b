package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/cli/textfile"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/frugal"
)

// FuzzConfigFile checks that what a file sets could have been typed.
func FuzzConfigFile(f *testing.F) {
	lines := [][]string{{"standalone"}, {"produce"}, {"subscription", "set"}, {"geo", "link"}}
	for i, line := range lines {
		var file []byte
		keys := keysOf(find(f, line...))
		for _, key := range slices.Sorted(maps.Keys(keys)) {
			if value := keys[key].Value.String(); value != "" && keys[key].Value.Set(value) == nil {
				file = fmt.Appendf(file, "%s: %q\n", key, value)
			}
		}
		testkit.Must(f, newSettings(find(f, line...), nil).applyYAML(file))
		f.Add(uint8(i), file)
	}
	for _, text := range []string{
		"\xff\xfep\x00p\x00r\x00o\x00f\x00:\x00 \x00o\x00n\x00", "\xef\xbb\xbfcluster: &a a\r\n---\r\nsuperusers:\r\n- *a\r\n- b", "? [a]\n: b", "<<: {ttl: 1s}",
		"cluster: &a " + strings.Repeat("a", 250) + "\nsuperusers: [" + strings.Repeat("*a,", 1000) + "]",
	} {
		f.Add(uint8(0), []byte(text))
	}
	f.Add(uint8(1), []byte("property: [a=b, c=d]\nproduce-ttl: 1m\ntopic-delete-force: true"))
	f.Fuzz(func(t *testing.T, which uint8, file []byte) {
		line := lines[int(which)%len(lines)]
		command := find(t, line...)
		var err error
		frugal.Check(t, len(file), 0, func() {
			if file, err = textfile.DecodeSettings(file); err == nil {
				err = newSettings(command, nil).applyYAML(file)
			}
		})
		if err != nil {
			return
		}
		again := find(t, line...)
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			if text := flag.Value.String(); flag.Changed && text != "" {
				if err := again.Flags().Set(flag.Name, text); err != nil || flagText(again, flag.Name) != text {
					t.Errorf("--%s is %q, which reads as %q, %v", flag.Name, text, flagText(again, flag.Name), err)
				}
			}
		})
	})
}

func FuzzURLs(f *testing.F) {
	for _, text := range []string{"a", "a:1, b:2,a:1", "pulsar://a:1/,pulsar://b/", "[::1]:1,PULSAR+SSL://b:2", "[fe80::1%25eth0]:1", "::1", "a:1?b", "a#b"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var e endpoint
		var err error
		if frugal.Check(t, len(text), 0, func() { e, err = pulsarProtocol.parse(text) }); err != nil {
			return
		}
		if again, err := pulsarProtocol.parse(e.String()); again != e || err != nil {
			t.Errorf("%q is %v, which reads as %v, %v", text, e, again, err)
		}
		for _, member := range e.members() {
			testkit.Must(t, flagvalue.CheckAddress(member.address))
		}
	})
}
