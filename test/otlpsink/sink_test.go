package otlpsink

import (
	"bytes"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTallyShowsLossesAndRepeats(t *testing.T) {
	sink, source := Start(t), NewSource(t.TempDir(), "1", "w")
	first, second, third := source.Line(2), source.Line(3), source.Line(4)
	sink.Next(Reply{}, Reply{Status: http.StatusServiceUnavailable})
	for _, line := range [][]byte{first, second, third, first} {
		resp, err := http.Post(sink.URL+"/v1/logs", "application/json", bytes.NewReader(line))
		require.NoError(t, err)
		resp.Body.Close()
	}
	assert.Equal(t, map[string]Count{"local/1/0/w": {Unique: 6, Lost: 3, Repeated: 2}}, sink.Tally().Writers)
}
