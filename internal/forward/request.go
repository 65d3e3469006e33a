package forward

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/internal/view"
	"github.com/jobgpumonitor/jgm/internal/web"
)

// refusal is an answer other than success.
type refusal struct {
	status int
	text   string
}

func (r *refusal) Error() string { return r.text }

func statusOf(err error) int {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.status
	}
	return 0
}

// line is one signal's connection to its endpoint. It carries one request at a time.
type line struct {
	route
	http *http.Client
	*pace
}

// pace is what the lines to one endpoint share.
type pace struct {
	// notBefore is when the endpoint has asked to hear from us again.
	notBefore time.Time
	zip       *gzip.Writer
}

func (e Endpoint) lines(shared *pace) map[spool.Signal]*line {
	lines := map[spool.Signal]*line{}
	for signal, r := range e.routes {
		lines[signal] = &line{r, web.Client(r.tls), shared}
	}
	return lines
}

// partial is what an endpoint says of the records that it did not keep.
type partial struct {
	rejected int64
	message  string
}

// post makes one request, once the endpoint's Retry-After has passed.
func (l *line) post(ctx context.Context, body []byte) (partial, error) {
	if !pause(ctx, time.Until(l.notBefore)) {
		return partial{}, ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	req, err := web.Post(ctx, l.url.String(), "application/x-protobuf", bytes.NewReader(l.encode(body)))
	if err != nil {
		return partial{}, err
	}
	maps.Copy(req.Header, l.header)
	if !l.plain {
		req.Header.Set("Content-Encoding", "gzip")
	}
	resp, err := l.http.Do(req)
	if err != nil {
		return partial{}, fmt.Errorf("%s: %w", bare(l.url), web.Explain(err))
	}
	defer resp.Body.Close()
	answer, _ := io.ReadAll(io.LimitReader(resp.Body, 64<<10)) // the status has said what matters
	media, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
	if resp.StatusCode/100 != 2 {
		l.notBefore = time.Now().Add(web.RetryAfter(resp.Header, time.Now()))
		return partial{}, l.refused(resp, media, answer)
	}
	if media == "text/html" && bytes.HasPrefix(bytes.TrimSpace(answer), []byte("<")) {
		return partial{}, &refusal{resp.StatusCode, bare(l.url) + " answered with a web page; that is a site or a login portal, not an OTLP endpoint"}
	}
	return readPartial(media, answer), nil
}

func (l *line) encode(body []byte) []byte {
	if l.plain {
		return body
	}
	var zipped bytes.Buffer
	if l.zip == nil {
		l.zip, _ = gzip.NewWriterLevel(nil, gzip.BestSpeed)
	}
	l.zip.Reset(&zipped)
	_, _ = l.zip.Write(body) // a Buffer takes everything
	_ = l.zip.Close()
	return zipped.Bytes()
}

func readPartial(media string, answer []byte) partial {
	if media != "application/json" {
		inner := first(answer, 1).bytes
		return partial{max(int64(first(inner, 1).integer), 0), brief(string(first(inner, 2).bytes))}
	}
	var parsed struct {
		PartialSuccess struct {
			RejectedLogRecords, RejectedDataPoints, RejectedSpans json.Number
			ErrorMessage                                          string
		}
	}
	_ = json.Unmarshal(answer, &parsed) // anything else is a full success
	p := parsed.PartialSuccess
	rejected, _ := cmp.Or(p.RejectedLogRecords, p.RejectedDataPoints, p.RejectedSpans).Int64()
	return partial{max(rejected, 0), brief(p.ErrorMessage)}
}

func (l *line) refused(resp *http.Response, media string, answer []byte) error {
	text := bare(l.url) + " answered " + web.Status(resp.StatusCode)
	if media == "application/x-protobuf" {
		answer = first(answer, 2).bytes // of a google.rpc.Status
	}
	if reason := brief(l.withoutSecrets(string(answer))); reason != "" && media != "text/html" {
		text += " (" + reason + ")"
	}
	switch status := resp.StatusCode; {
	case status == http.StatusUnauthorized && len(l.header) == 0 && l.url.User == nil:
		text += "; it wants a token"
	case status == http.StatusUnauthorized:
		text += "; the token is wrong or has expired"
	case status == http.StatusForbidden:
		text += "; the token may not write there, or a proxy forbids it"
	case unknownPath(&refusal{status, text}):
		text += "; check the path, to which jgm adds /v1/logs, /v1/metrics and /v1/traces"
	case status == http.StatusProxyAuthRequired:
		text += "; the proxy wants a user and password in its URL"
	case status/100 == 3:
		if to, err := resp.Location(); err == nil {
			text += "; it points to " + bare(to)
		}
	}
	return &refusal{resp.StatusCode, text}
}

// withoutSecrets is for servers that quote the token they refuse.
func (l *line) withoutSecrets(text string) string {
	for _, values := range l.header {
		if secret := values[0][strings.LastIndexByte(values[0], ' ')+1:]; len(secret) >= 6 {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	return text
}

func brief(text string) string { return view.Truncate(strings.TrimSpace(view.Safe(text)), 200) }

// pause reports whether d passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
	return ctx.Err() == nil
}
