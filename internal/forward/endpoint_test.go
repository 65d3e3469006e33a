package forward

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/config"
	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/test/otlpsink"
)

func otel(pairs ...string) func(string) string {
	return func(name string) string {
		for i := 0; i < len(pairs); i += 2 {
			if name == "OTEL_EXPORTER_OTLP_"+pairs[i] {
				return pairs[i+1]
			}
		}
		return ""
	}
}

func endpoint(t testing.TB, c Choice) Endpoint {
	e, err := c.Endpoint()
	require.NoError(t, err)
	return e
}

func TestWhichEndpointAndWhichToken(t *testing.T) {
	saved := config.Config{URL: "https://saved.invalid/otlp", Token: "kept"}
	for _, row := range []struct {
		choice    Choice
		url, auth string
	}{
		{Choice{Saved: saved}, "https://saved.invalid/otlp/v1/logs", "Bearer kept"},
		{Choice{Saved: saved, Token: "Basic dTpw\n"}, "https://saved.invalid/otlp/v1/logs", "Basic dTpw"},
		{Choice{Saved: saved, URL: " HTTPS://Saved.invalid/otlp/v1/traces/"}, "https://saved.invalid/otlp/v1/logs", "Bearer kept"},
		{Choice{Saved: saved, URL: "http://flag.invalid", Getenv: otel("ENDPOINT", "http://env.invalid")}, "http://flag.invalid/v1/logs", ""},
		{Choice{Saved: saved, Getenv: otel("ENDPOINT", "http://env.invalid/", "HEADERS", "a=b, authorization = Basic%20x+y==")}, "http://env.invalid/v1/logs", "Basic x+y=="},
		{Choice{Getenv: otel("ENDPOINT", "http://env.invalid", "LOGS_ENDPOINT", "http://logs.invalid/in", "HEADERS", "Authorization=a", "LOGS_HEADERS", "Authorization=b")}, "http://logs.invalid/in", "b"},
	} {
		r := endpoint(t, row.choice).routes[spool.Logs]
		assert.Equal(t, []string{row.url, row.auth}, []string{r.url.String(), r.header.Get("Authorization")})
	}
	r := endpoint(t, Choice{Saved: saved, Getenv: otel("COMPRESSION", "None", "TIMEOUT", "1500")}).routes[spool.Traces]
	assert.True(t, r.plain)
	assert.Equal(t, 1500*time.Millisecond, r.timeout)
	assert.Len(t, endpoint(t, Choice{Getenv: otel("TRACES_ENDPOINT", "http://a.invalid")}).routes, 1)

	withSecrets := endpoint(t, Choice{URL: "https://me:SECRET@saved.invalid/otlp?key=SECRET", Token: "other"})
	assert.Equal(t, "https://saved.invalid/otlp", withSecrets.String())
	assert.Equal(t, endpoint(t, Choice{Saved: saved}).id(), withSecrets.id())
}

func TestBadChoicesAreNamed(t *testing.T) {
	const url = "http://a.invalid"
	for want, choice := range map[string]Choice{
		"jgm setup":                       {},
		"http:// or https://":             {URL: "a.invalid:4318"},
		"line break":                      {URL: url, Token: "a\nb"},
		"OTEL_EXPORTER_OTLP_ENDPOINT:":    {Getenv: otel("ENDPOINT", "a.invalid")},
		"OTEL_EXPORTER_OTLP_HEADERS:":     {URL: url, Getenv: otel("HEADERS", "Authorization: x")},
		"port 4318":                       {Getenv: otel("ENDPOINT", url, "PROTOCOL", "grpc")},
		"gzip or none":                    {URL: url, Getenv: otel("COMPRESSION", "zstd")},
		"milliseconds":                    {URL: url, Getenv: otel("TIMEOUT", "10s")},
		"OTEL_EXPORTER_OTLP_CERTIFICATE:": {URL: url, Getenv: otel("CERTIFICATE", filepath.Join(t.TempDir(), "none"))},
	} {
		_, err := choice.Endpoint()
		assert.ErrorContains(t, err, want)
	}
}

func TestProbeSaysWhatIsWrong(t *testing.T) {
	sink := otlpsink.Start(t)
	probe := func(c Choice) string {
		taken, err := Probe(t.Context(), endpoint(t, c))
		if err != nil {
			return err.Error()
		}
		return strings.Join(taken, " ")
	}
	sink.RequireToken("right")
	assert.Equal(t, "logs metrics traces", probe(Choice{URL: sink.URL, Token: "right"}))
	assert.Contains(t, probe(Choice{URL: sink.URL}), "it wants a token")
	sink.Set(otlpsink.Reply{Status: http.StatusUnauthorized, Message: "who is SECRET1?\x1b[2J"})
	assert.Contains(t, probe(Choice{URL: sink.URL, Token: "SECRET1"}), "401 Unauthorized (who is ***?); the token is wrong")
	sink.Set(otlpsink.Reply{Status: http.StatusNotFound})
	assert.Contains(t, probe(Choice{URL: sink.URL}), "check the path")
	sink.Next(victoriaNotFound, otlpsink.Reply{})
	assert.Equal(t, "metrics", probe(Choice{URL: sink.URL}))
	assert.Contains(t, probe(Choice{URL: strings.Replace(sink.URL, "http", "https", 1)}), "use http in place of https")

	portal := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("<html>Log in")) }))
	assert.Contains(t, probe(Choice{URL: portal.URL}), "certificate is not trusted")
	authority := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: portal.Certificate().Raw}), 0o600))
	assert.Contains(t, probe(Choice{URL: portal.URL, Getenv: otel("CERTIFICATE", authority)}), "answered with a web page")
	portal.Close()
	assert.Contains(t, probe(Choice{URL: portal.URL}), "nothing listens there")
}

func FuzzChoice(f *testing.F) {
	f.Add("https://a:b@c:1/d/v1/logs?e", "a=b,c=%20")
	f.Fuzz(func(t *testing.T, url, headers string) {
		e, err := Choice{Getenv: otel("ENDPOINT", url, "HEADERS", headers)}.Endpoint()
		if err != nil {
			return
		}
		for name, values := range e.routes[spool.Logs].header {
			require.False(t, strings.ContainsAny(name+values[0]+e.String(), "\r\n\x00"))
		}
	})
}
