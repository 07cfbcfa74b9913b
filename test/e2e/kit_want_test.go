package e2e

import (
	"errors"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/rest"

	"github.com/varve-io/varve/internal/testkit"
)

func surely[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		testkit.Must(t, err)
		return value
	}
}

func wantSame[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v; want %+v", got, want)
	}
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		at := 0
		for at < min(len(got), len(want)) && got[at] == want[at] {
			at++
		}
		t.Fatalf("got %d bytes and want %d; from byte %d, got %.60q and want %.60q", len(got), len(want), at, got[at:], want[at:])
	}
}

var columnGap = regexp.MustCompile(` {3,}`)

// wantParts reads the gap between two columns as a bar.
func wantParts(t *testing.T, output string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(columnGap.ReplaceAllString(output, "|"), part) {
			t.Fatalf("%q is not in:\n%s", part, output)
		}
	}
}

func wantKind(t *testing.T, err, kind error) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got %v; want %q", err, kind)
	}
}

func wantStatus(t *testing.T, err error, status int, parts ...string) {
	t.Helper()
	if refused, ok := errors.AsType[rest.Error](err); !ok || refused.Code != status {
		t.Fatalf("got %v; want status %d", err, status)
	}
	testkit.WantError(t, err, parts...)
}

// wantNoFasterThan holds on a slow machine, which can only make it take longer.
func wantNoFasterThan(t *testing.T, began time.Time, least time.Duration) {
	t.Helper()
	if took := time.Since(began); took < least {
		t.Fatalf("it took %v; the quota allows no less than %v", took, least)
	}
}
