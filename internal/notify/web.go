package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/web"
)

const (
	ntfyHost     = "ntfy.sh"
	telegramHost = "api.telegram.org"
)

func ntfyTarget(u *url.URL, short bool) (target, error) {
	base, topic := path.Split(strings.TrimRight(u.Path, "/"))
	if topic == "" && short && !strings.ContainsAny(u.Host, ".:") {
		u.Host, topic = ntfyHost, u.Host
	}
	if topic == "" {
		return target{}, errors.New("the ntfy URL names no topic; use ntfy://HOST/TOPIC")
	}
	// ntfy takes an access token as the password of an empty user name.
	if _, hasPassword := u.User.Password(); u.User != nil && !hasPassword {
		u.User = url.UserPassword("", u.User.Username())
	}
	u.Path, u.RawPath = path.Join("/", base), ""
	return posting("ntfy", u, func(m Message) any {
		priority, tag := 3, "white_check_mark"
		switch {
		case m.Kind == Start:
			priority, tag = 2, "arrow_forward"
		case m.Kind == Alert:
			priority, tag = 4, "warning"
		case m.Urgent:
			priority, tag = 4, "x"
		}
		return map[string]any{"topic": topic, "title": m.Title, "message": m.Text, "priority": priority, "tags": []string{tag}}
	}), nil
}

func slackTarget(u *url.URL, _ bool) (target, error) {
	// Unescaped, a job named <!channel> would wake everyone.
	escape := strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
	return posting("slack", u, func(m Message) any {
		return map[string]any{"text": escape.Replace(m.Title + "\n" + m.Text), "mrkdwn": false, "unfurl_links": false}
	}), nil
}

func telegramTarget(u *url.URL, short bool) (target, error) {
	chat := u.Query().Get("chat_id")
	if secret, ok := u.User.Password(); short && ok {
		chat = u.Host
		u = &url.URL{Scheme: "https", Host: telegramHost, Path: "/bot" + strings.TrimPrefix(u.User.Username(), "bot") + ":" + secret}
	}
	if chat == "" || !strings.Contains(u.Path, "/bot") {
		return target{}, errors.New("a Telegram URL needs the bot's token and a chat id, as in telegram://123456:ABC-DEF@987654")
	}
	u.Path, u.RawPath, u.RawQuery = path.Join(strings.TrimSuffix(u.Path, "/sendMessage"), "sendMessage"), "", ""
	return posting("telegram", u, func(m Message) any {
		return map[string]any{
			"chat_id": chat, "text": m.Title + "\n" + m.Text, "disable_notification": m.Kind == Start,
			"link_preview_options": map[string]bool{"is_disabled": true},
		}
	}), nil
}

func webhookTarget(u *url.URL, _ bool) (target, error) {
	return posting("webhook", u, func(m Message) any { return m }), nil
}

func posting(service string, u *url.URL, payload func(Message) any) target {
	return target{service, u.Host, func(ctx context.Context, m Message) error { return post(ctx, u, payload(m)) }}
}

func post(ctx context.Context, u *url.URL, payload any) error {
	body, err := json.Marshal(payload)
	if err != nil {
		return &refusal{error: err, final: true}
	}
	req, err := web.Post(ctx, u.String(), "application/json", bytes.NewReader(body))
	if err != nil {
		return err
	}
	// Messages are rare, so a kept connection would only go stale.
	req.Close = true
	resp, err := web.Client(nil).Do(req)
	if err != nil {
		return web.Explain(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 == 2 {
		return nil
	}
	answer, _ := io.ReadAll(io.LimitReader(resp.Body, 4096))
	// Telegram explains in "description" and ntfy in "error"; Slack answers in a word.
	var parsed struct {
		Description, Error string
		Parameters         struct {
			RetryAfter int32 `json:"retry_after"`
		}
	}
	reason := string(answer)
	if json.Unmarshal(answer, &parsed) == nil {
		reason = parsed.Description + parsed.Error
	}
	if len(u.Path) > 1 {
		reason = strings.ReplaceAll(reason, u.Path, "/…")
	}
	return &refusal{
		error: errors.New(strings.TrimSuffix(fmt.Sprintf("the server answered %s: %s", web.Status(resp.StatusCode), oneLine(reason, maxTitle)), ": ")),
		final: resp.StatusCode == http.StatusBadRequest || resp.StatusCode == http.StatusRequestEntityTooLarge,
		wait:  max(web.RetryAfter(resp.Header, time.Now()), time.Duration(parsed.Parameters.RetryAfter)*time.Second),
	}
}
