package agent

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/notify"
	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/account"
	"github.com/jobgpumonitor/jgm/test/inbox"
	"github.com/jobgpumonitor/jgm/test/otlpsink"
	"github.com/jobgpumonitor/jgm/test/recorded"
)

func begin(t *testing.T) (*account.Account, *otlpsink.Sink) {
	t.Parallel()
	return account.New(t), otlpsink.Start(t)
}

func settingsFile(a *account.Account) string { return filepath.Join(a.Home, ".config/jgm/config.json") }

func TestSetupSavesOnlyAnEndpointThatWorks(t *testing.T) {
	a, sink := begin(t)
	sink.RequireToken("open-sesame")
	assert.Contains(t, a.Fail("setup", "--url", sink.URL), "it wants a token")
	assert.Contains(t, a.Fail("setup", "--url", sink.URL, "--token", "nope"), "the token is wrong")
	assert.Contains(t, a.Fail("setup", "--url", strings.Replace(sink.URL, "http", "https", 1)), "does not speak TLS")
	assert.Contains(t, a.Fail("setup", "--url", strings.TrimPrefix(sink.URL, "http://")), "begins with http")
	assert.Contains(t, a.Fail("setup", "--token", "open-sesame"), "--url is empty or missing")
	assert.NoFileExists(t, settingsFile(a))

	cmd := a.Command("setup", "--url", sink.URL+"/v1/traces/", "--token", "-")
	cmd.Stdin = strings.NewReader("\ufeff\r\nopen-sesame\r\n")
	require.NoError(t, cmd.Run())
	shown := a.Run("setup") + a.Run("setup", "--json")
	assert.Contains(t, shown, sink.URL+", with a token")
	assert.NotContains(t, shown, "open-sesame")
	info, err := os.Stat(settingsFile(a))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())

	other := otlpsink.Start(t)
	a.Run("setup", "--url", other.URL, "--header", "X-Scope-OrgID: lab")
	header := other.Requests()[0].Header
	assert.Empty(t, header.Get("Authorization"), "a token stays with its endpoint")
	assert.Equal(t, "lab", header.Get("X-Scope-OrgID"))

	sink.Set(otlpsink.Reply{Down: true})
	a.Run("setup", "--url", sink.URL, "--no-check")
	assert.Contains(t, a.Fail("setup", "--test"), "Failed: the endpoint")
}

func TestSetupChangesOnlyWhatIsNamed(t *testing.T) {
	a, _ := begin(t)
	box := inbox.Start(t)
	assert.Contains(t, a.Fail("setup", "--test"), "nothing to test")
	a.Run("setup", "--alert", "GPU-idle=30m", "--cluster", "north")
	assert.Contains(t, a.Run("setup", "--notify", box.URL+"/secret", "--test"), "Sent a test message")
	assert.Equal(t, notify.Test, box.Wait(t, 1)[0].Kind)
	assert.Contains(t, a.Fail("setup", "--alert", "memory=lots"), "such as 0.9")
	assert.Contains(t, a.Fail("setup", "--notify", "pigeon://coop"), "unknown kind of channel")

	shown := a.Run("setup", "--notify", box.URL+"/secret#alert")
	for _, want := range []string{"gpu_idle=30m", "north", "[alert]"} {
		assert.Contains(t, shown, want)
	}
	assert.NotContains(t, shown, "secret")
	assert.Equal(t, 1, strings.Count(shown, "webhook"))

	box.Failing.Store(true)
	assert.Contains(t, a.Fail("setup", "--test"), "503")
	shown = a.Run("setup", "--forget", "notify,alerts")
	assert.Contains(t, shown, "north")
	assert.NotRegexp(t, "webhook|gpu_idle", shown)
}

func TestForwardOnce(t *testing.T) {
	a, sink := begin(t)
	otlpsink.NewSource(a.Dir, "1", "w").Write(t, 4, 5)
	assert.Contains(t, a.Fail("forward", "--once"), "no endpoint")
	sink.RequireToken("open-sesame")
	assert.Contains(t, a.Fail("forward", "--once", "--url", sink.URL), "What is left is kept")

	a.Env = append(a.Env, "OTEL_EXPORTER_OTLP_ENDPOINT="+sink.URL, "OTEL_EXPORTER_OTLP_HEADERS=authorization=Bearer%20open-sesame")
	assert.Contains(t, a.Run("forward", "--once"), "Shipped 20 events")
	assert.Contains(t, a.Run("forward", "--once"), "Nothing new")
	assert.Equal(t, otlpsink.Count{Unique: 20}, sink.Tally().Count)
	a.Run("forward", "--once", "--replay")
	assert.Equal(t, otlpsink.Count{Unique: 20, Repeated: 20}, sink.Tally().Count)
}

func TestForwardFollowsUntilItIsStopped(t *testing.T) {
	a, sink := begin(t)
	p := a.Start("forward", "--url", sink.URL)
	otlpsink.NewSource(a.Dir, "1", "w").Write(t, 4, 5)
	sink.Wait(t, 20)
	p.Stop()
	assert.Contains(t, a.Run("forward", "--once", "--url", sink.URL), "Nothing new")
}

func TestScheduler(t *testing.T) {
	a, _ := begin(t)
	assert.Contains(t, a.Fail("scheduler", "--once"), "scheduler")
	assert.Contains(t, a.Fail("scheduler", "--once", "--user", "bob", "--all-users"), "all-users")
	assert.Contains(t, a.Fail("scheduler", "--interval", "soon"), "--interval")
}

// Go leaves proxies out for loopback, so the endpoint has a name that only the proxy is asked for.
func TestForwardThroughAProxyToAPrivateAuthority(t *testing.T) {
	a, sink := begin(t)
	backend, err := url.Parse(sink.URL)
	require.NoError(t, err)
	secure := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(backend))
	secure.TLS = &tls.Config{Certificates: []tls.Certificate{selfSigned(t, "otlp.invalid")}}
	secure.StartTLS()
	t.Cleanup(secure.Close)
	proxy := httptest.NewServer(tunnelTo(t, secure.Listener.Addr().String()))
	t.Cleanup(proxy.Close)
	otlpsink.NewSource(a.Dir, "1", "w").Write(t, 4, 5)

	a.Env = append(a.Env, "https_proxy="+proxy.URL)
	assert.Contains(t, a.Fail("setup", "--url", "https://otlp.invalid"), "certificate is not trusted")
	authority := filepath.Join(a.Home, "ca.pem")
	require.NoError(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o600))
	a.Env = append(a.Env, "SSL_CERT_FILE="+authority)
	a.Run("setup", "--url", "https://otlp.invalid")
	a.Run("forward", "--once")
	assert.Equal(t, otlpsink.Count{Unique: 20}, sink.Tally().Count)
}

func selfSigned(t *testing.T, host string) tls.Certificate {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{DNSNames: []string{host}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}
}

// tunnelTo answers every CONNECT with a tunnel to one address.
func tunnelTo(t *testing.T, address string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "CONNECT otlp.invalid:443", r.Method+" "+r.Host)
		server, errDial := net.Dial("tcp", address)
		client, _, err := http.NewResponseController(w).Hijack()
		if !assert.NoError(t, errors.Join(errDial, err)) {
			return
		}
		defer server.Close()
		defer client.Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(client, server) }()
		_, _ = io.Copy(server, client)
	}
}

func TestAJobShipsItselfUnlessToldNotTo(t *testing.T) {
	a, sink := begin(t)
	a.Run("setup", "--url", sink.URL)
	asked := len(sink.Requests())
	a.Run("run", "--no-push", "--", "/bin/echo", "kept")
	assert.Len(t, sink.Requests(), asked)

	job := a.Start("run", "--", "/bin/sh", "-c", "echo pushed; until [ -e go ]; do /bin/sleep 0.1; done")
	a.Until("the running job's output arrives", func() bool { return len(sink.Events(schema.EventConsole)) > 0 })
	assert.Equal(t, "pushed", sink.Events(schema.EventConsole)[0].Body().Str())
	require.NoError(t, os.WriteFile(filepath.Join(a.Home, "go"), nil, 0o600))
	require.Zero(t, job.Wait())

	a.Run("forward", "--once")
	assert.Equal(t, otlpsink.Count{Unique: len(recorded.Events(t, a.Dir))}, sink.Tally().Count)
}
