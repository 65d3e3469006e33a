package notify

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
)

// userMark in a channel's URL stands for the job's owner.
const userMark = "{user}"

const sendTimeout = 20 * time.Second

// Channel is a place that messages go to.
type Channel struct {
	raw   string
	kinds []Kind
	// sample is the target for a user of no particular name.
	sample target
}

// target is a channel with its user filled in.
type target struct {
	service string
	// where names the place without its secrets.
	where string
	send  func(context.Context, Message) error
}

const channelForms = "use ntfy://HOST/TOPIC, a Slack webhook, telegram://TOKEN@CHAT, mailto:ADDRESS, smtp://HOST?to=ADDRESS or an https:// webhook"

// ParseChannel reads a channel's URL. Its errors never repeat the URL, which is a secret.
func ParseChannel(raw string) (Channel, error) {
	raw, only, _ := strings.Cut(strings.TrimSpace(raw), "#")
	c := Channel{raw: raw}
	for word := range strings.FieldsFuncSeq(strings.ToLower(only), func(r rune) bool { return r == ',' || r == ' ' }) {
		kind := Kind(strings.TrimSuffix(word, "s"))
		if kind != Start && kind != Verdict && kind != Alert {
			return Channel{}, errors.New("after '#' comes a list of start, verdict and alert; write a '#' in a password as %23")
		}
		c.kinds = append(c.kinds, kind)
	}
	var err error
	c.sample, err = c.target("USER")
	return c, err
}

// String names the channel without its secrets.
func (c Channel) String() string {
	name := c.sample.service + " " + c.sample.where
	if len(c.kinds) > 0 {
		name += fmt.Sprintf(" %v", c.kinds)
	}
	return name
}

// Same reports whether both channels lead to one place, whatever kinds they take.
func (c Channel) Same(other Channel) bool { return c.raw == other.raw }

// Send delivers one message, with one try.
func (c Channel) Send(ctx context.Context, m Message) error {
	t, err := c.target(m.User)
	if err != nil {
		return &refusal{error: err, final: true}
	}
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	return t.send(ctx, m)
}

func (c Channel) id() string { return hash(c.raw).String() }

func (c Channel) takes(kind Kind) bool { return len(c.kinds) == 0 || slices.Contains(c.kinds, kind) }

func (c Channel) personal() bool { return strings.Contains(c.raw, userMark) }

func (c Channel) target(user string) (target, error) {
	if c.personal() && !plainName(user) {
		return target{}, fmt.Errorf("the user name %q cannot go into an address", user)
	}
	raw := strings.ReplaceAll(c.raw, userMark, user)
	u, err := url.Parse(raw)
	if err != nil || u.Scheme == "" {
		return target{}, errors.New("not a URL; " + channelForms)
	}
	service, transport, _ := strings.Cut(u.Scheme, "+")
	switch service {
	case "mailto":
		return sendmailTarget(u)
	case "smtp", "smtps":
		return smtpTarget(u)
	case "http", "https":
		service, transport = serviceAt(u.Hostname()), service
	}
	build, known := map[string]func(u *url.URL, short bool) (target, error){
		"ntfy": ntfyTarget, "slack": slackTarget, "telegram": telegramTarget, "webhook": webhookTarget,
	}[service]
	if !known || transport != "" && transport != "http" && transport != "https" {
		return target{}, fmt.Errorf("unknown kind of channel %q; %s", clip(u.Scheme, 20), channelForms)
	}
	if u.Hostname() == "" {
		return target{}, errors.New("the URL names no host; " + channelForms)
	}
	if u.Scheme = transport; transport == "" {
		u.Scheme = "https"
	}
	return build(u, transport == "")
}

// serviceAt recognises the addresses that people copy from the services' own pages.
func serviceAt(host string) string {
	switch host = strings.ToLower(host); {
	case strings.HasPrefix(host, "ntfy."):
		return "ntfy"
	case host == "hooks.slack.com":
		return "slack"
	case host == telegramHost:
		return "telegram"
	}
	return "webhook"
}

func plainName(user string) bool {
	return user != "" && user[0] != '.' && user[0] != '-' && !strings.ContainsFunc(user, func(r rune) bool {
		return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-", r)
	})
}

// refusal is a service's no.
type refusal struct {
	error
	// final means that this message will never be taken.
	final bool
	wait  time.Duration
}
