package web

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

var now = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func TestRetryAfter(t *testing.T) {
	for value, want := range map[string]time.Duration{
		" 7 ": 7 * time.Second, "": 0, "-1": 0, "soon": 0, "99999999999999999999": maxRetryAfter,
		"Sun, 01 Mar 2026 12:02:00 GMT": 2 * time.Minute, "Sun, 01 Mar 2026 11:00:00 GMT": 0, "Mon, 01 Mar 2027 12:00:00 GMT": maxRetryAfter,
	} {
		assert.Equal(t, want, RetryAfter(http.Header{"Retry-After": {value}}, now), value)
	}
	skewed := http.Header{"Retry-After": {"Sun, 01 Mar 2026 15:00:30 GMT"}, "Date": {"Sun, 01 Mar 2026 15:00:00 GMT"}}
	assert.Equal(t, 30*time.Second, RetryAfter(skewed, now))
}

func FuzzRetryAfter(f *testing.F) {
	f.Add("120", "Sun, 01 Mar 2026 15:00:00 GMT")
	f.Fuzz(func(t *testing.T, value, date string) {
		wait := RetryAfter(http.Header{"Retry-After": {value}, "Date": {date}}, now)
		assert.True(t, wait >= 0 && wait <= maxRetryAfter, wait)
	})
}
