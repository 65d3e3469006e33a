package hook

import (
	"io"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"

	"github.com/jobgpumonitor/jgm/internal/mask"
	"github.com/jobgpumonitor/jgm/internal/record"
)

// BenchmarkValues is the wrapper's share of one log() of five floats, for profiling.
func BenchmarkValues(b *testing.B) {
	rec := record.Open(record.Options{Identity: identity, NoFiles: true, Copy: io.Discard, Masker: mask.New([]string{"HF_TOKEN=hf_0123456789"}, nil)})
	l := &loop{session: newSession(rec, nil, Options{})}
	l.session.rates.values = rate.NewLimiter(rate.Inf, 0)
	c := &conn{program: l.session.newProgram(1)}
	line := []byte(`{"type":"values","time_ns":1772366400000000000,"step":12345,"names":["loss","acc","lr","grad","ppl"],` +
		`"packed":"3feb0580f98a7dbe3fe84129978f9c1a3fdaeaa51052e9783fd092178fb945a63fe05c5ccdf19706"}` + "\n")
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if l.split(c, line, epoch); i%500 == 0 {
			require.NoError(b, rec.Flush(b.Context()))
		}
	}
	require.NoError(b, rec.Close(b.Context()))
}
