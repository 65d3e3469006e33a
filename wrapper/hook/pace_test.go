package hook

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/record"
	"github.com/jobgpumonitor/jgm/schema"
)

// slowDisk takes that long for each write.
type slowDisk time.Duration

func (d slowDisk) Write(b []byte) (int, error) {
	time.Sleep(time.Duration(d))
	return len(b), nil
}

func TestABurstWaitsForStorageButNotForLong(t *testing.T) {
	for disk, loses := range map[time.Duration]bool{time.Millisecond: false, time.Hour: true} {
		synctest.Test(t, func(t *testing.T) {
			rec := record.Open(record.Options{Identity: identity, NoFiles: true, Copy: slowDisk(disk)})
			var p pace
			body, start := strings.Repeat("x", 4<<10), time.Now()
			for range 1500 {
				rec.Emit(record.Event{Name: schema.EventLog, Body: body})
				p.keep(rec, len(body))
			}
			assert.Equal(t, loses, rec.Dropped() > 0)
			if loses {
				assert.Equal(t, pacePatience, time.Since(start), "storage that hangs is waited for once")
			}
			require.NoError(t, rec.Close(t.Context()))
		})
	}
}
