package cli

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/cli/position"
	"github.com/varve-io/varve/internal/testkit"
)

func adminOf(t *testing.T, handler http.HandlerFunc) admin {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	address, err := adminProtocol.parse(server.URL)
	testkit.Must(t, err)
	return (&access{}).admin(t.Context(), address)
}

func TestAChangeThatARedirectWouldTurnIntoAReadFails(t *testing.T) {
	server := adminOf(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/old" {
			http.Redirect(w, r, "/new", http.StatusMovedPermanently)
		}
	})
	testkit.Must(t, server.get("/old", nil))
	testkit.WantError(t, server.call(http.MethodDelete, "/old", "", nil), "301", "it was not made")
}

func TestAChangeWithNoAnswerMayHaveBeenMade(t *testing.T) {
	server := adminOf(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	testkit.WantError(t, server.call(http.MethodPost, "/", "", nil), "may have been carried out")
	if err := server.get("/", nil); !hasCode(err, exitUnreachable) || strings.Contains(err.Error(), "carried out") {
		t.Errorf("a read fails with %v", err)
	}
}

func TestAgesGoByTheServersClock(t *testing.T) {
	now := time.Date(2020, 1, 1, 12, 0, 0, 0, time.UTC)
	server := adminOf(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Date", now.Format(http.TimeFormat)) })
	m, err := server.expiry(checkedTopic("t"), time.Hour)
	if err != nil || m.action != "/expireBefore/1577876400001" || m.change.Time.UnixMilli() != 1577876400001 || m.unpreviewed != "/expireMessages/3600" {
		t.Errorf("the expiry is %+v, %v", m, err)
	}
	for text, want := range map[string]time.Time{"2h": now.Add(-2 * time.Hour), "2020-01-01T12:00:00Z": now, "30000d": time.UnixMilli(1), "1969-01-01": time.UnixMilli(1)} {
		to, err := position.ParseWithID(text)
		testkit.Must(t, err)
		if to, err = server.byItsClock(checkedTopic("t"), to); err != nil || !to.Time.Equal(want) {
			t.Errorf("%s is %v, %v", text, to.Time, err)
		}
	}
	_, err = position.ParseWithID("2300-01-01")
	testkit.WantError(t, err, "is not earliest")
}

func TestBehindIsATable(t *testing.T) {
	const reply = `{"subscriptions":[{"topic":"t","subscription":"s","backlogMessages":7,"backlogAgeMillis":61000,"consumers":2,"reason":"why","more":1}],"problems":["b is down."]}`
	server := adminOf(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(reply)) })
	for format, want := range map[string]string{"text": "TOPICSUBSCRIPTIONBACKLOGOLDESTCONSUMERSNOTMOVINGBECAUSEts7messages1m1s2why", "json": strings.ReplaceAll(reply, " ", "")} {
		var out, warnings strings.Builder
		command := newSubscriptionBehind()
		command.SetOut(&out)
		command.SetErr(&warnings)
		command.SetArgs([]string{"--admin-url", server.url.String(), "-o", format})
		testkit.Must(t, command.ExecuteContext(t.Context()))
		if strings.Join(strings.Fields(out.String()), "") != want || warnings.String() != "varve: warning: b is down.\n" {
			t.Errorf("it prints %s and warns %s", &out, &warnings)
		}
	}
}
