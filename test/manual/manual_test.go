package manual

import (
	"fmt"
	"slices"
	"testing"
)

func TestBlocksAndTheirMarkers(t *testing.T) {
	page := parse("p", "`a\\|b`\n<!-- given: x -->\n```sh\none\n```\n\n```text\n1\n```\n1. Then\n   <!-- not run: why -->\n   ```sh\n   two\n   ```\n```console\n$ three\n3\n```\n")
	if want := []Block{{Line: 3, Language: "sh", Text: "one\n", Given: "x\n", Prints: "1\n"}}; !slices.Equal(page.Runs(), want) {
		t.Errorf("it runs %+v", page.Runs())
	}
	want := []Code{{"p:1", "a|b", true}, {"p:3", "one\n", false}, {"p:7", "", false}, {"p:12", "two\n", false}, {"p:15", "three\n", false}}
	if !slices.Equal(page.Code(), want) {
		t.Errorf("its code is %+v", page.Code())
	}
}

func TestInvocations(t *testing.T) {
	got := Invocations(`echo 'varve no' | A=1 bin/varve a "b c" \
  'eu.#' > out 2>&1 & # varve no
until varve b|c; do :; done; source <(varve d)
kubectl exec -n varve pod -- varve e && docker compose run --rm client f`, "varve")
	if want := `[["a" "b c" "eu.#"] ["b|c"] ["d"] ["e"] ["f"]]`; fmt.Sprintf("%q", got) != want {
		t.Errorf("got %q", got)
	}
}

func TestWhatIsOutsideATest(t *testing.T) {
	for text, want := range map[string]string{
		`varve x --url pulsar+ssl://127.0.0.1:1 tenant://a --to id:1:20 --offload-url "file://$PWD/cold" 2> /dev/null # or a:6650`: "",
		"varve x --members a:2380": "a:2380", "VARVE_URL=localhost": "_URL=localhost", "curl https://example.com/": "https://example.com/",
		"varve x --data-dir /var/lib": "/var/lib", "varve x --offload-url s3://b": "-url s3://b",
	} {
		if got := (Block{Text: text}).Outside(); got != want {
			t.Errorf("in %s it finds %q", text, got)
		}
	}
}
