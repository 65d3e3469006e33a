package notify

import (
	"fmt"
	"strings"
	"time"
	"unicode"
)

// Kind is what a message is about.
type Kind string

// The kinds of message. A channel can be limited to some of the first three.
const (
	Start   Kind = "start"
	Verdict Kind = "verdict"
	Alert   Kind = "alert"
	Test    Kind = "test"
	bundle  Kind = "bundle"
)

// ntfy makes an attachment of more than 4,096 bytes, and Telegram refuses more
// than 4,096 characters.
const (
	maxTitle = 200
	maxLine  = 500
	maxText  = 3500
)

// Message is one piece of news. A plain webhook gets it as it is, in JSON.
type Message struct {
	// ID is the same if the message is ever sent twice.
	ID    string    `json:"id"`
	Kind  Kind      `json:"kind"`
	Time  time.Time `json:"time"`
	Title string    `json:"title"`
	Text  string    `json:"text"`
	// Urgent marks alerts and failures.
	Urgent bool `json:"urgent"`

	User    string `json:"user,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	// JobID is the array's id in a digest, which has no RunID.
	JobID string `json:"job_id,omitempty"`
	RunID string `json:"run_id,omitempty"`
	Name  string `json:"name,omitempty"`
	Cause string `json:"cause,omitempty"`
	Alert string `json:"alert,omitempty"`
	// Causes counts the ended tasks of an array.
	Causes map[string]int `json:"causes,omitempty"`
}

// TestMessage returns the message that shows a channel to work.
func TestMessage(user, host string, now time.Time) Message {
	return Message{
		ID: hash("test", user, now.String()).String(), Kind: Test, Time: now, User: user,
		Title: "jgm test message",
		Text:  oneLine(fmt.Sprintf("News of the jobs of %s on %s will arrive here.", user, host), maxLine),
	}
}

// oneLine makes a job's own text fit for a header, a list or a terminal.
func oneLine(s string, limit int) string {
	s = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			return ' '
		}
		return r
	}, clip(s, 4*limit))
	return clip(strings.Join(strings.Fields(s), " "), limit)
}

func clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit-len("…")], "") + "…"
}

// compose joins lines, cut short so that the last one always shows.
func compose(lines []string, last string) string {
	return clip(strings.Join(lines, "\n"), maxText-len(last)-1) + "\n" + last
}

// bundled folds a backlog into one message that lists the titles.
func bundled(messages []Message) Message {
	last := messages[len(messages)-1]
	m := Message{
		ID: hash(messages[0].ID, last.ID).String(), Kind: bundle, Time: last.Time, User: last.User,
		Title: fmt.Sprintf("%d messages about jobs", len(messages)),
	}
	titles := make([]string, len(messages))
	for i, one := range messages {
		titles[i] = clip(one.Title, maxText/maxBundle-2)
		m.Urgent = m.Urgent || one.Urgent
	}
	m.Text = compose(titles, "jgm ls")
	return m
}
