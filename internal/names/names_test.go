package names

import (
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/testkit/frugal"
)

func TestParseTopic(t *testing.T) {
	for text, want := range map[string]string{
		"x":                       "persistent://public/default/x",
		"non-persistent://t/ns/x": "non-persistent://t/ns/x",
		"t/ns/x":                  "persistent://t/ns/x",
		"persistent://t/ns/x":     "persistent://t/ns/x",
		"a b:é%2F+":               "persistent://public/default/a b:é%2F+",
	} {
		if got, err := ParseTopic(text); err != nil || got.String() != want {
			t.Errorf("ParseTopic(%q) = %v, %v; want %s", text, got, err, want)
		}
	}
	for text, cause := range map[string]string{
		"":                       "empty",
		"a/b":                    "no other slash",
		"t/c/ns/x":               "no other slash",
		"persistent://x":         "no other slash",
		"http://t/ns/x":          "scheme",
		"t t/ns/x":               "only letters",
		"t/../x":                 "path",
		"a\bb":                   "control character",
		"\xff":                   "UTF-8",
		strings.Repeat("x", 513): "limit is 512",
	} {
		if _, err := ParseTopic(text); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("ParseTopic(%q) fails with %v; want %q", text, err, cause)
		}
	}
}

func TestPartition(t *testing.T) {
	for local, want := range map[string]int32{
		"x-partition-0": 0, "x-partition-12": 12, "x": -1, "x-partition-": -1, "x-partition-01": -1,
		"x-partition-+1": -1, "-partition-1": -1, "x-partition-99999999999": -1,
	} {
		parent, index, ok := Topic{Tenant: "t", Namespace: "ns", Local: local}.Partition()
		if index != want || ok != (want >= 0) || ok && parent.Local != "x" {
			t.Errorf("%s is partition %d of %v (%v); want %d", local, index, parent, ok, want)
		}
	}
}

func FuzzParseTopic(f *testing.F) {
	for _, name := range []string{"t", "a/b/c-partition-1", "non-persistent://a/b/ü"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		var topic Topic
		var err error
		if frugal.Check(t, len(name), 0, func() { topic, err = ParseTopic(name) }); err != nil {
			if len(err.Error()) > 1000 || strings.Contains(err.Error(), "\n") {
				t.Fatalf("the error is no short line: %v", err)
			}
			return
		}
		if again, err := ParseTopic(topic.String()); again != topic || err != nil {
			t.Fatalf("%#v came back as %#v, %v", topic, again, err)
		}
		if parent, index, isOne := topic.Partition(); isOne {
			if again, err := parent.PartitionName(index); again != topic || err != nil {
				t.Fatalf("%#v is partition %d of %#v, which is named %#v, %v", topic, index, parent, again, err)
			}
		}
	})
}
