// Package inbox is a webhook on loopback that keeps jgm's messages, for tests.
package inbox

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/notify"
)

// Received is a message and the path that it was posted to.
type Received struct {
	notify.Message
	Path string
}

// Inbox is a running webhook.
type Inbox struct {
	URL string
	// Failing makes it answer 503, and Refused counts those answers.
	Failing atomic.Bool
	Refused atomic.Int64

	mu       sync.Mutex
	received []Received
}

// Start starts an inbox that lasts until the test ends.
func Start(t testing.TB) *Inbox {
	box := &Inbox{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if box.Failing.Load() {
			box.Refused.Add(1)
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		got := Received{Path: r.URL.Path}
		if err := json.NewDecoder(r.Body).Decode(&got.Message); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		box.mu.Lock()
		defer box.mu.Unlock()
		box.received = append(box.received, got)
	}))
	t.Cleanup(server.Close)
	box.URL = server.URL
	return box
}

// All lists the messages so far, in order of arrival.
func (b *Inbox) All() []Received {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.received)
}

// Wait waits until there are n messages or more, and returns them all.
func (b *Inbox) Wait(t testing.TB, n int) []Received {
	t.Helper()
	require.Eventually(t, func() bool { return len(b.All()) >= n }, 90*time.Second, 20*time.Millisecond, "waiting for %d messages", n)
	return b.All()
}
