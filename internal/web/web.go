// Package web holds what jgm's outgoing HTTP requests have in common: the
// client, Retry-After, and errors in plain words that give no secret away.
package web

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jobgpumonitor/jgm/internal/version"
)

// maxRetryAfter keeps a server's slip from stopping deliveries for days.
const maxRetryAfter = time.Hour

// Client returns a client that honours https_proxy and its kin. It follows no
// redirect: that would turn a POST into a GET, and a login page into a success.
func Client(secure *tls.Config) *http.Client {
	return &http.Client{
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
			TLSClientConfig:     secure,
			TLSHandshakeTimeout: 10 * time.Second,
			IdleConnTimeout:     time.Minute,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// Post prepares a POST request.
func Post(ctx context.Context, address, contentType string, body io.Reader) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, address, body)
	if err != nil {
		return nil, Explain(err)
	}
	req.Header.Set("Content-Type", contentType)
	req.Header.Set("User-Agent", "jgm/"+version.Version)
	return req, nil
}

// Status names an HTTP status in our words, not the server's.
func Status(code int) string {
	return strings.TrimSpace(strconv.Itoa(code) + " " + http.StatusText(code))
}

// RetryAfter returns how long the server asks to be left alone, or 0.
func RetryAfter(h http.Header, now time.Time) time.Duration {
	value := strings.TrimSpace(h.Get("Retry-After"))
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	// The server's own clock, when it gives it, is the one that the date is by.
	if date, err := http.ParseTime(h.Get("Date")); err == nil {
		now = date
	}
	return min(max(until.Sub(now), 0), maxRetryAfter)
}

// Explain rewords the error of a request that got no answer. It leaves the URL
// out, whose path may be a token.
func Explain(err error) error {
	if outer, ok := errors.AsType[*url.Error](err); ok {
		err = outer.Err
	}
	op, _ := errors.AsType[*net.OpError](err)
	_, unknownHost := errors.AsType[*net.DNSError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, plain := errors.AsType[tls.RecordHeaderError](err)
	timeout, _ := errors.AsType[net.Error](err)
	var cause string
	switch {
	case op != nil && op.Op == "proxyconnect":
		cause = "cannot reach the proxy; check https_proxy and http_proxy"
	case unknownHost:
		cause = "cannot find the host; check its name, and set https_proxy if this machine needs a proxy"
	case errors.Is(err, syscall.ECONNREFUSED):
		cause = "nothing listens there; check the host and the port"
	case untrusted:
		cause = "its certificate is not trusted; check the host's name, or name your authority's file in SSL_CERT_FILE"
	case plain, errors.Is(err, http.ErrSchemeMismatch):
		cause = "it does not speak TLS; use http in place of https"
	case strings.Contains(err.Error(), "malformed HTTP"):
		cause = "it does not speak HTTP/1; gRPC, usually on port 4317, will not do"
	case timeout != nil && timeout.Timeout():
		cause = "no answer in time; set https_proxy if this machine needs a proxy"
	default:
		return err
	}
	return fmt.Errorf("%s (%w)", cause, err)
}
