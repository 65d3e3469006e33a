package notify

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"mime"
	"mime/quotedprintable"
	"net"
	"net/mail"
	"net/smtp"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/web"
)

// letter is the envelope of a mail channel.
type letter struct {
	from *mail.Address
	to   []string
}

func newLetter(from, to string) (letter, error) {
	recipients, err := mail.ParseAddressList(to)
	if err != nil || len(recipients) == 0 {
		return letter{}, errors.New("no valid address to send to; use mailto:ADDRESS or smtp://HOST?to=ADDRESS")
	}
	l := letter{from: &mail.Address{Name: "jgm", Address: recipients[0].Address}}
	for _, r := range recipients {
		l.to = append(l.to, r.Address)
	}
	if from != "" {
		if l.from, err = mail.ParseAddress(from); err != nil {
			return letter{}, errors.New("'from' is not a mail address")
		}
	}
	return l, nil
}

func (l letter) recipients() string { return strings.Join(l.to, ", ") }

func (l letter) format(m Message) []byte {
	var b bytes.Buffer
	// One encoded word to a line keeps a long subject within the limit on lines.
	subject := strings.ReplaceAll(mime.QEncoding.Encode("utf-8", "[jgm] "+m.Title), "?= =?", "?=\r\n =?")
	fmt.Fprintf(&b, "From: %s\r\nTo: %s\r\nSubject: %s\r\nDate: %s\r\nMessage-ID: <%s@jgm.invalid>\r\n",
		l.from, l.recipients(), subject, m.Time.Format(time.RFC1123Z), m.ID)
	b.WriteString("Auto-Submitted: auto-generated\r\nMIME-Version: 1.0\r\n" +
		"Content-Type: text/plain; charset=utf-8\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\n")
	body := quotedprintable.NewWriter(&b)
	_, _ = body.Write([]byte(m.Text + "\n"))
	_ = body.Close()
	return b.Bytes()
}

// mailQuery keeps the plus of alice+jobs@example.org, which a form would make a space.
func mailQuery(u *url.URL) url.Values {
	query, _ := url.ParseQuery(strings.ReplaceAll(u.RawQuery, "+", "%2B"))
	return query
}

// sendmailTarget hands mail to the machine's own mail system, as cron and Slurm do.
func sendmailTarget(u *url.URL) (target, error) {
	to, _ := url.PathUnescape(u.Opaque)
	if u.User != nil {
		to = u.User.Username() + "@" + u.Host
	}
	l, err := newLetter(mailQuery(u).Get("from"), to)
	return target{"mail", l.recipients(), func(ctx context.Context, m Message) error {
		program, err := exec.LookPath("sendmail")
		if err != nil {
			if program, err = exec.LookPath("/usr/sbin/sendmail"); err != nil {
				return errors.New("this machine has no sendmail; use smtp://HOST?to=ADDRESS")
			}
		}
		cmd := exec.CommandContext(ctx, program, append([]string{"-i", "--"}, l.to...)...)
		cmd.Stdin = bytes.NewReader(bytes.ReplaceAll(l.format(m), []byte("\r\n"), []byte("\n")))
		cmd.WaitDelay = time.Second
		if out, err := cmd.CombinedOutput(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
			return fmt.Errorf("sendmail: %w: %s", err, oneLine(string(out), maxTitle))
		}
		return nil
	}}, err
}

func smtpTarget(u *url.URL) (target, error) {
	if u.Hostname() == "" {
		return target{}, errors.New("the URL names no mail server; use smtp://HOST?to=ADDRESS")
	}
	query := mailQuery(u)
	l, err := newLetter(query.Get("from"), strings.Join(query["to"], ","))
	return target{"mail", l.recipients() + " via " + u.Host, func(ctx context.Context, m Message) error {
		return l.submit(ctx, u, m)
	}}, err
}

func (l letter) submit(ctx context.Context, u *url.URL, m Message) error {
	secure := &tls.Config{ServerName: u.Hostname()}
	dial, port := new(net.Dialer).DialContext, "25"
	if u.Scheme == "smtps" {
		dial, port = (&tls.Dialer{Config: secure}).DialContext, "465"
	} else if u.User != nil {
		port = "587"
	}
	conn, err := dial(ctx, "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port)))
	if err != nil {
		return web.Explain(err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	client, err := smtp.NewClient(conn, u.Hostname())
	if err != nil {
		return err
	}
	host, _ := os.Hostname()
	if err := client.Hello(cmp.Or(host, "localhost")); err != nil {
		return err
	}
	if offered, _ := client.Extension("STARTTLS"); offered && mailQuery(u).Get("starttls") != "no" {
		if err := client.StartTLS(secure); err != nil {
			return web.Explain(err)
		}
	}
	if u.User != nil {
		// PlainAuth refuses to give the password away without TLS, but to localhost.
		password, _ := u.User.Password()
		if err := client.Auth(smtp.PlainAuth("", u.User.Username(), password, u.Hostname())); err != nil {
			return fmt.Errorf("cannot log in to the mail server: %w", err)
		}
	}
	return l.transfer(client, m)
}

func (l letter) transfer(client *smtp.Client, m Message) error {
	if err := client.Mail(l.from.Address); err != nil {
		return fmt.Errorf("the mail server refuses the sender %s, which ?from= can change: %w", l.from.Address, err)
	}
	for _, to := range l.to {
		if err := client.Rcpt(to); err != nil {
			return fmt.Errorf("the mail server refuses the recipient %s: %w", to, err)
		}
	}
	body, err := client.Data()
	if err != nil {
		return err
	}
	if _, err := body.Write(l.format(m)); err != nil {
		return err
	}
	if err := body.Close(); err != nil {
		return err
	}
	_ = client.Quit() // the mail is accepted, and an error here must not send it again
	return nil
}
