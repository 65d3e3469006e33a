package notify

import (
	"encoding/json"
	"errors"
	"io"
	"mime"
	"mime/quotedprintable"
	"net"
	"net/http"
	"net/http/httptest"
	"net/mail"
	"net/textproto"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func channel(t testing.TB, raw string) Channel {
	c, err := ParseChannel(raw)
	require.NoError(t, err)
	return c
}

// These are only parsed; nothing is sent to them.
func TestChannelNamesKeepSecrets(t *testing.T) {
	for raw, want := range map[string]string{
		"ntfy://SECRET":                                                "ntfy ntfy.sh",
		" https://NTFY.sh/SECRET\r\n":                                  "ntfy NTFY.sh",
		"NTFY://:SECRET@push.example.org/jgm-{user}#Alerts":            "ntfy push.example.org [alert]",
		"https://hooks.slack.com/services/T/B/SECRET":                  "slack hooks.slack.com",
		"slack://chat.example.org/hooks/SECRET#start,verdict":          "slack chat.example.org [start verdict]",
		"telegram://123:SECRET@-100987":                                "telegram api.telegram.org",
		"https://api.telegram.org/bot123:SECRET/sendMessage?chat_id=5": "telegram api.telegram.org",
		"mailto:{user}@example.org":                                    "mail USER@example.org",
		"mailto://a@example.org":                                       "mail a@example.org",
		"smtps://me:SECRET@mx.example.org?to=a+jobs@example.org":       "mail a+jobs@example.org via mx.example.org",
		"https://me:SECRET@example.org/SECRET?key=SECRET":              "webhook example.org",
	} {
		assert.Equal(t, want, channel(t, raw).String())
	}
	for raw, want := range map[string]string{
		"example.org/SECRET":                  "not a URL",
		"https://a b/SECRET":                  "not a URL",
		"irc://example.org/SECRET":            "unknown kind",
		"ntfy+ftp://example.org/SECRET":       "unknown kind",
		"https:///SECRET":                     "no host",
		"ntfy://push.example.org":             "no topic",
		"telegram://SECRET":                   "chat id",
		"mailto:SECRET":                       "no valid address",
		"smtp://me:SECRET@example.org":        "no valid address",
		"smtp://?to=a@example.org":            "no mail server",
		"mailto:a@example.org?from=x":         "'from'",
		"https://me:pass#SECRET@example.org/": "%23",
	} {
		_, err := ParseChannel(raw)
		require.ErrorContains(t, err, want, raw)
		assert.NotContains(t, err.Error(), "SECRET")
	}
}

var awkward = Message{
	ID: "1f", Kind: Verdict, Time: time.Unix(1e9, 0).UTC(), User: "alice", Urgent: true,
	Title: "<!channel> é (job 7) failed", Text: "a & *b*\n.\nlast",
}

func TestWhatEachServiceGets(t *testing.T) {
	var (
		got  *http.Request
		body []byte
	)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		got = r
		body, _ = io.ReadAll(r.Body)
	}))
	defer server.Close()
	whole, err := json.Marshal(awkward)
	require.NoError(t, err)
	for _, row := range []struct{ url, path, password, body string }{
		{"ntfy+http://tk_1@HOST/base/jgm-{user}", "/base", "tk_1",
			`{"topic":"jgm-alice","title":"<!channel> é (job 7) failed","message":"a & *b*\n.\nlast","priority":4,"tags":["x"]}`},
		{"slack+http://HOST/services/T/B/X", "/services/T/B/X", "",
			`{"text":"&lt;!channel&gt; é (job 7) failed\na &amp; *b*\n.\nlast","mrkdwn":false,"unfurl_links":false}`},
		{"telegram+http://HOST/bot1:K?chat_id=-5", "/bot1:K/sendMessage", "",
			`{"chat_id":"-5","text":"<!channel> é (job 7) failed\na & *b*\n.\nlast","disable_notification":false,"link_preview_options":{"is_disabled":true}}`},
		{"http://me:pw@HOST/hook?k=v", "/hook?k=v", "pw", string(whole)},
	} {
		require.NoError(t, channel(t, strings.Replace(row.url, "HOST", server.Listener.Addr().String(), 1)).Send(t.Context(), awkward))
		_, password, _ := got.BasicAuth()
		assert.Equal(t, []string{row.path, row.password, "application/json"}, []string{got.RequestURI, password, got.Header.Get("Content-Type")})
		assert.JSONEq(t, row.body, string(body))
	}
}

func TestRefusalsSayWhyWithoutTheURL(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/botSECRET/sendMessage":
			http.Error(w, `{"ok":false,"description":"Too Many Requests","parameters":{"retry_after":7}}`, http.StatusTooManyRequests)
		case "/moved":
			http.Redirect(w, r, "/login", http.StatusFound)
		case "/login":
		default:
			http.Error(w, "Cannot POST "+r.URL.Path+"\x1b[2J", http.StatusNotFound)
		}
	}))
	no, _ := errors.AsType[*refusal](channel(t, "telegram+"+server.URL+"/botSECRET?chat_id=1").Send(t.Context(), awkward))
	assert.EqualError(t, no, "the server answered 429 Too Many Requests: Too Many Requests")
	assert.Equal(t, 7*time.Second, no.wait)
	assert.ErrorContains(t, channel(t, server.URL+"/moved").Send(t.Context(), awkward), "302")
	hook := channel(t, server.URL+"/SECRET")
	assert.EqualError(t, hook.Send(t.Context(), awkward), "the server answered 404 Not Found: Cannot POST /… [2J")
	assert.ErrorContains(t, channel(t, server.URL+"/{user}").Send(t.Context(), Message{User: "../bob"}), "cannot go into an address")
	server.Close()
	err := hook.Send(t.Context(), awkward)
	require.ErrorContains(t, err, "nothing listens there")
	assert.NotContains(t, err.Error(), "SECRET")
}

func checkLetter(t *testing.T, text string) {
	m, err := mail.ReadMessage(strings.NewReader(text))
	require.NoError(t, err)
	subject, err := new(mime.WordDecoder).DecodeHeader(m.Header.Get("Subject"))
	require.NoError(t, err)
	assert.Equal(t, "[jgm] "+awkward.Title, subject)
	assert.Equal(t, "alice@example.org", m.Header.Get("To"))
	body, err := io.ReadAll(quotedprintable.NewReader(m.Body))
	require.NoError(t, err)
	assert.Equal(t, awkward.Text+"\n", string(body))
}

func TestMailBySMTP(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	var commands []string
	letter := make(chan []byte, 1)
	go func() {
		raw, err := listener.Accept()
		if err != nil {
			return
		}
		conn := textproto.NewConn(raw)
		defer conn.Close()
		for answer := "220 ready"; conn.PrintfLine("%s", answer) == nil; {
			line, err := conn.ReadLine()
			switch verb, _, _ := strings.Cut(line, " "); {
			case err != nil, verb == "QUIT":
				return
			case verb == "EHLO":
				answer = "250-hello\r\n250 AUTH PLAIN"
			case verb == "DATA":
				_ = conn.PrintfLine("354 go on")
				data, _ := conn.ReadDotBytes()
				letter <- data
			default:
				commands = append(commands, line)
				answer = map[bool]string{true: "235 ok", false: "250 ok"}[verb == "AUTH"]
			}
		}
	}()
	require.NoError(t, channel(t, "smtp://me:pw@"+listener.Addr().String()+"?to={user}@example.org&from=hpc@example.org").Send(t.Context(), awkward))
	checkLetter(t, string(<-letter))
	assert.Equal(t, []string{"AUTH PLAIN AG1lAHB3", "MAIL FROM:<hpc@example.org>", "RCPT TO:<alice@example.org>"}, commands)
}

func TestMailBySendmail(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "sendmail"), []byte("#!/bin/sh\necho \"$@\" >\"$0.args\"\n/bin/cat >\"$0.mail\"\n"), 0o755))
	t.Setenv("PATH", dir)
	require.NoError(t, channel(t, "mailto:{user}@example.org").Send(t.Context(), awkward))
	args, _ := os.ReadFile(filepath.Join(dir, "sendmail.args"))
	assert.Equal(t, "-i -- alice@example.org\n", string(args))
	text, _ := os.ReadFile(filepath.Join(dir, "sendmail.mail"))
	checkLetter(t, string(text))
}

func FuzzParseChannel(f *testing.F) {
	for _, seed := range []string{"ntfy://a", "telegram://1:b@2#alert", "smtp://a:b@c:1?to=a@b", "mailto:{user}@b", "slack+http://a/b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		if c, err := ParseChannel(raw); err == nil {
			require.NotEmpty(t, c.sample.service)
			require.NotContains(t, c.String(), "\n")
		}
	})
}
