// Package forward ships run directories to an OTLP/HTTP endpoint. A job and its
// user's agent share one set of cursors for each endpoint, so that what one has
// sent the other does not.
package forward

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/jobgpumonitor/jgm/internal/config"
	"github.com/jobgpumonitor/jgm/internal/spool"
)

// ErrNoEndpoint tells that nothing names an endpoint.
var ErrNoEndpoint = errors.New("no endpoint to ship to; save one with 'jgm setup --url URL', or give --url")

const defaultTimeout = 20 * time.Second

var signals = [...]spool.Signal{spool.Logs, spool.Metrics, spool.Traces}

// Endpoint is where each signal goes.
type Endpoint struct {
	// routes lacks the signals that go nowhere.
	routes map[spool.Signal]route
}

type route struct {
	url     *url.URL
	header  http.Header
	plain   bool // no gzip
	timeout time.Duration
	tls     *tls.Config
}

// Choice holds all that can name an endpoint. URL comes first, then the
// standard OTEL_EXPORTER_OTLP_* variables, then what is saved.
type Choice struct {
	URL, Token string
	// Getenv may be nil, to leave the variables out.
	Getenv func(string) string
	Saved  config.Config
}

// Endpoint returns the endpoint that is chosen, or ErrNoEndpoint.
func (c Choice) Endpoint() (Endpoint, error) {
	e := Endpoint{routes: map[spool.Signal]route{}}
	for _, signal := range signals {
		r, err := c.route(signal)
		if err != nil {
			return Endpoint{}, err
		}
		if r.url != nil {
			e.routes[signal] = r
		}
	}
	if len(e.routes) == 0 {
		return Endpoint{}, ErrNoEndpoint
	}
	return e, nil
}

// variable returns a signal's own setting, else the common one.
func (c Choice) variable(signal spool.Signal, setting string) (name, value string) {
	for _, name := range []string{"OTEL_EXPORTER_OTLP_" + strings.ToUpper(string(signal)) + "_" + setting, "OTEL_EXPORTER_OTLP_" + setting} {
		if c.Getenv != nil && strings.TrimSpace(c.Getenv(name)) != "" {
			return name, strings.TrimSpace(c.Getenv(name))
		}
	}
	return "", ""
}

func (c Choice) route(signal spool.Signal) (r route, err error) {
	r = route{header: http.Header{}, timeout: defaultTimeout}
	saved, savedErr := signalURL(c.Saved.URL, signal)
	switch name, value := c.variable(signal, "ENDPOINT"); {
	case c.URL != "":
		r.url, err = signalURL(c.URL, signal)
	case name == "OTEL_EXPORTER_OTLP_ENDPOINT":
		r.url, err = signalURL(value, signal)
		err = about(name, err)
	case name != "":
		r.url, err = parseURL(value)
		err = about(name, err)
	case c.Saved.URL != "":
		r.url, err = saved, about("the saved url", savedErr)
	}
	if err != nil || r.url == nil {
		return route{}, err
	}
	// The saved token goes to the saved endpoint and no other.
	if saved != nil && saved.String() == r.url.String() {
		if len(c.Saved.Signals) > 0 && !slices.Contains(c.Saved.Signals, string(signal)) {
			return route{}, nil
		}
		err = authorize(r.header, c.Saved.Token)
		for name, value := range c.Saved.Headers {
			err = errors.Join(err, setHeader(r.header, name, value))
		}
	}
	if err = cmp.Or(err, c.tune(&r, signal)); err != nil {
		return route{}, err
	}
	return r, authorize(r.header, c.Token)
}

// tune applies the variables other than the endpoint's.
func (c Choice) tune(r *route, signal spool.Signal) error {
	name, value := c.variable(signal, "HEADERS")
	for pair := range strings.FieldsFuncSeq(value, func(r rune) bool { return r == ',' }) {
		key, escaped, found := strings.Cut(pair, "=")
		text, err := url.PathUnescape(escaped)
		if !found || err != nil {
			return fmt.Errorf("%s: write name=value,name=value, with a comma or a percent sign in a value as %%2C or %%25", name)
		}
		if err := setHeader(r.header, key, text); err != nil {
			return about(name, err)
		}
	}
	if name, value = c.variable(signal, "PROTOCOL"); strings.EqualFold(value, "grpc") && c.URL == "" {
		if endpoint, _ := c.variable(signal, "ENDPOINT"); endpoint != "" {
			return fmt.Errorf("%s is grpc, and jgm speaks http/protobuf; give the HTTP endpoint, usually on port 4318, with --url", name)
		}
	}
	switch name, value = c.variable(signal, "COMPRESSION"); strings.ToLower(value) {
	case "", "gzip":
	case "none":
		r.plain = true
	default:
		return fmt.Errorf("%s is %q; use gzip or none", name, value)
	}
	if name, value = c.variable(signal, "TIMEOUT"); value != "" {
		ms, err := strconv.ParseUint(value, 10, 32)
		if err != nil {
			return fmt.Errorf("%s is %q; use a number of milliseconds", name, value)
		}
		r.timeout = cmp.Or(time.Duration(ms)*time.Millisecond, 24*time.Hour) // 0 means no limit
	}
	return c.secure(r, signal)
}

func (c Choice) secure(r *route, signal spool.Signal) error {
	r.tls = &tls.Config{}
	if name, path := c.variable(signal, "CERTIFICATE"); path != "" {
		pem, err := os.ReadFile(path)
		if err != nil {
			return about(name, err)
		}
		if r.tls.RootCAs = x509.NewCertPool(); !r.tls.RootCAs.AppendCertsFromPEM(pem) {
			return fmt.Errorf("%s: %s holds no certificate in PEM form", name, path)
		}
	}
	if name, path := c.variable(signal, "CLIENT_CERTIFICATE"); path != "" {
		_, key := c.variable(signal, "CLIENT_KEY")
		pair, err := tls.LoadX509KeyPair(path, cmp.Or(key, path))
		if err != nil {
			return about(name, err)
		}
		r.tls.Certificates = []tls.Certificate{pair}
	}
	return nil
}

func about(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", name, err)
}

func parseURL(text string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, errors.New("an endpoint begins with http:// or https:// and a host, as in https://otlp.example.org:4318")
	}
	u.Host, u.Fragment = strings.ToLower(u.Host), ""
	return u, nil
}

// signalURL adds the signal's path to a base, which people often copy with one on it.
func signalURL(base string, signal spool.Signal) (*url.URL, error) {
	u, err := parseURL(base)
	if err != nil {
		return nil, err
	}
	u.Path, u.RawPath = withoutSignal(u.Path)+"/v1/"+string(signal), ""
	return u, nil
}

func withoutSignal(path string) string {
	path = strings.TrimRight(path, "/")
	for _, signal := range signals {
		if base, ok := strings.CutSuffix(path, "/v1/"+string(signal)); ok {
			return base
		}
	}
	return path
}

// authorize sends a token as a bearer token, unless it names its own scheme, as in "Basic dXNlcg==".
func authorize(h http.Header, token string) error {
	if token = strings.TrimSpace(token); token == "" {
		return nil
	}
	if !strings.Contains(token, " ") {
		token = "Bearer " + token
	}
	return setHeader(h, "Authorization", token)
}

func setHeader(h http.Header, name, value string) error {
	name, value = strings.TrimSpace(name), strings.TrimSpace(value)
	if name == "" || strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r) }) {
		return errors.New("a header's name is a word such as X-Api-Key")
	}
	if strings.ContainsFunc(value, unicode.IsControl) {
		return fmt.Errorf("the %s header holds a line break or another control character", name)
	}
	h.Set(name, value)
	return nil
}

// bare leaves out the parts of a URL that may hold a secret.
func bare(u *url.URL) string {
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}

// String names the endpoint without its secrets.
func (e Endpoint) String() string {
	var bases []string
	for _, signal := range signals {
		if r, ok := e.routes[signal]; ok {
			bases = append(bases, withoutSignal(bare(r.url)))
		}
	}
	return strings.Join(slices.Compact(bases), " and ")
}

// id names the endpoint's cursors. A new token changes nothing, so nothing is sent again.
func (e Endpoint) id() string {
	h := sha256.New()
	for _, signal := range signals {
		if r, ok := e.routes[signal]; ok {
			fmt.Fprintln(h, signal, bare(r.url))
		}
	}
	return hex.EncodeToString(h.Sum(nil)[:8])
}
