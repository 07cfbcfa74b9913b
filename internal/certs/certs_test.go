package certs_test

import (
	"crypto/tls"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/varve-io/varve/internal/certs"
	"github.com/varve-io/varve/internal/reload"
	"github.com/varve-io/varve/internal/testkit"
)

const host = "127.0.0.1"

func tryLoad(t *testing.T, files certs.Files) (*certs.Store, *testkit.Log, error) {
	log, metrics := testkit.NewLog(t), prometheus.NewRegistry()
	watcher := reload.NewWatcher(time.Millisecond, log.Logger(), metrics)
	t.Cleanup(func() { testkit.Must(t, watcher.Close()) })
	store, err := certs.Load(files, watcher, log.Logger(), metrics)
	return store, log, err
}

func filesOf(own, members testkit.Cert) certs.Files {
	return certs.Files{Cert: own.CertFile, Key: own.KeyFile, MemberCA: members.CertFile}
}

func load(t *testing.T, files certs.Files) (*certs.Store, *testkit.Log) {
	store, log, err := tryLoad(t, files)
	testkit.Must(t, err)
	return store, log
}

func listen(t *testing.T, store *certs.Store, port certs.Port) net.Listener {
	inner, err := net.Listen("tcp", host+":0")
	testkit.Must(t, err)
	listener := store.Listen(inner, port)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// serveMembers hangs up cleanly on whoever it accepts.
func serveMembers(t *testing.T, store *certs.Store) (address string) {
	listener := listen(t, store, certs.Port{Config: store.ForMembers()})
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

func visit(address string, config *tls.Config) (expires time.Time, err error) {
	conn, err := tls.Dial("tcp", address, config)
	if err != nil {
		return expires, err
	}
	defer func() { _ = conn.Close() }()
	_, err = io.ReadAll(conn)
	return conn.ConnectionState().PeerCertificates[0].NotAfter, err
}

func TestBadFilesAreRefusedByName(t *testing.T) {
	ca := testkit.NewAuthority(t)
	own, expired := ca.Member(host, time.Hour), ca.Member(host, -time.Minute)
	both := testkit.WriteFile(t, slices.Concat(testkit.NewAuthority(t).Cert, ca.Cert))
	for want, files := range map[string]certs.Files{
		"no such file":        {Cert: own.CertFile, Key: own.KeyFile + "x"},
		"are not a pair":      {Cert: own.CertFile, Key: expired.KeyFile},
		"expired at":          filesOf(expired, ca),
		"no certificate":      {Cert: own.CertFile, Key: own.KeyFile, MemberCA: own.KeyFile},
		"cut short":           {Cert: own.CertFile, Key: own.KeyFile, MemberCA: testkit.WriteFile(t, slices.Concat(ca.Cert, ca.Cert[:100]))},
		"larger than":         {Cert: testkit.WriteFile(t, make([]byte, 2<<20)), Key: own.KeyFile},
		"share the authority": {Cert: own.CertFile, Key: own.KeyFile, MemberCA: ca.CertFile, ClientCA: both},
		"was issued by":       {Cert: own.CertFile, Key: own.KeyFile, MemberCA: ca.CertFile, ClientCA: expired.CertFile},
	} {
		_, _, err := tryLoad(t, files)
		testkit.WantError(t, err, want)
	}
	for _, unfit := range []testkit.Cert{testkit.NewAuthority(t).Member(host, time.Hour), ca.Client("role", time.Hour)} {
		store, _ := load(t, filesOf(unfit, ca))
		testkit.WantError(t, store.CheckMembership(), "must be from --tls-ca")
	}
}

func TestAHalfReplacedPairIsNotUsed(t *testing.T) {
	ca := testkit.NewAuthority(t)
	old, next := ca.Member(host, time.Hour), ca.Member(host, 2*time.Hour)
	store, log := load(t, filesOf(old, ca))
	address, visitor := serveMembers(t, store), ca.Trust(next)
	serves := func(want testkit.Cert) bool {
		expires, err := visit(address, visitor)
		testkit.Must(t, err)
		return expires.Equal(want.Expires)
	}

	testkit.Replace(t, old.CertFile, next.Cert)
	if log.Await(t, "are not a pair"); !serves(old) {
		t.Fatal("the last good pair is not in use")
	}
	testkit.Replace(t, old.KeyFile, next.Key)
	testkit.Eventually(t, "the new pair is in use", func() bool { return serves(next) })
	if warnings := strings.Count(log.String(), "level=WARN"); warnings != 1 {
		t.Fatalf("%d warnings", warnings)
	}
}

func TestMembersVerifyEachOtherAndFollowTheAuthority(t *testing.T) {
	first, second, clients := testkit.NewAuthority(t), testkit.NewAuthority(t), testkit.NewAuthority(t)
	files := filesOf(first.Member(host, time.Hour), first)
	files.ClientCA = clients.CertFile
	server, serverLog := load(t, files)
	dialer, dialerLog := load(t, filesOf(second.Member(host, time.Hour), second))
	address, both := serveMembers(t, server), slices.Concat(first.Cert, second.Cert)
	kept := dialer.DialMember(address)
	try := func() error {
		_, err := visit(address, kept)
		return err
	}

	testkit.WantError(t, try(), "unknown authority")
	dialerLog.Await(t, "unknown authority")
	testkit.Replace(t, second.CertFile, both)
	dialerLog.Await(t, "reloaded")
	testkit.WantError(t, try(), "bad certificate")
	serverLog.Await(t, "not a member's")
	testkit.Replace(t, first.CertFile, both)
	serverLog.Await(t, "reloaded")
	testkit.Must(t, try())

	_, err := visit(address, dialer.DialMember("elsewhere:1"))
	testkit.WantError(t, err, "elsewhere")
	old := dialer.DialMember(address)
	old.MinVersion, old.MaxVersion = tls.VersionTLS10, tls.VersionTLS11
	_, err = visit(address, old)
	testkit.WantError(t, err, "protocol version")

	testkit.Replace(t, first.CertFile, slices.Concat(both, clients.Cert))
	serverLog.Await(t, "share the authority")
	_, err = visit(address, second.Trust(clients.Client("role", time.Hour)))
	testkit.WantError(t, err, "bad certificate")
}

func TestOnePortTakesBothAndIsNotHeldUpBySilence(t *testing.T) {
	ca := testkit.NewAuthority(t)
	store, _ := load(t, filesOf(ca.Member(host, time.Hour), ca))
	listener := listen(t, store, certs.Port{Config: store.ForClients(), AllowPlaintext: true})
	dial := func() net.Conn {
		conn, err := net.Dial("tcp", listener.Addr().String())
		testkit.Must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	exchange := func(client net.Conn) net.Conn {
		_, err := io.WriteString(client, "hello")
		testkit.Must(t, err)
		conn, err := listener.Accept()
		testkit.Must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		got := make([]byte, 5)
		if _, err := io.ReadFull(conn, got); err != nil || string(got) != "hello" {
			t.Fatalf("read %q, %v", got, err)
		}
		return conn
	}

	silent := dial()
	if conn, ok := exchange(dial()).(*net.TCPConn); !ok {
		t.Fatalf("a plain connection is wrapped: %v", conn)
	}
	for member, own := range map[bool]testkit.Cert{true: ca.Member("b", time.Hour), false: {}} {
		config := ca.Trust(own)
		config.ServerName = host
		if state := exchange(tls.Client(dial(), config)).(*tls.Conn).ConnectionState(); store.IsMember(&state) != member {
			t.Fatalf("IsMember is not %v", member)
		}
	}
	testkit.Must(t, listener.Close())
	if _, err := silent.Read(make([]byte, 1)); err == nil {
		t.Fatal("closing left a connection open")
	}
}
