package schema

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"strconv"
	"strings"
)

// LocalCluster is the cluster of runs that no scheduler started.
const LocalCluster = "local"

// RunID names one attempt of a job.
type RunID struct {
	Cluster string
	Job     string
	Restart int
}

// String returns <cluster>/<job>/<restart> with each part escaped. It is both
// the value of jgm.run.id and the run's path below runs/.
func (r RunID) String() string {
	return Escape(r.Cluster) + "/" + Escape(r.Job) + "/" + strconv.Itoa(r.Restart)
}

// ParseRunID is the inverse of RunID.String.
func ParseRunID(s string) (RunID, error) {
	if parts := strings.Split(s, "/"); len(parts) == 3 {
		cluster, errCluster := url.PathUnescape(parts[0])
		job, errJob := url.PathUnescape(parts[1])
		restart, errRestart := strconv.Atoi(parts[2])
		if errCluster == nil && errJob == nil && errRestart == nil && cluster != "" && job != "" && restart >= 0 {
			return RunID{cluster, job, restart}, nil
		}
	}
	return RunID{}, fmt.Errorf("%q is not a run id of the form cluster/job/restart", s)
}

// Escape makes text safe as one part of a path: everything but ASCII letters,
// digits, '-', '_' and a dot that does not lead becomes %XX.
func Escape(s string) string {
	var b strings.Builder
	for i := range len(s) {
		switch c := s[i]; {
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', '0' <= c && c <= '9', c == '-', c == '_', c == '.' && i > 0:
			b.WriteByte(c)
		default:
			fmt.Fprintf(&b, "%%%02X", c)
		}
	}
	return b.String()
}

// TraceID returns the id of the run's one trace. It is a hash, so that ranks
// and the watcher arrive at it without talking to each other.
func (r RunID) TraceID(user string) [16]byte {
	sum := r.hash(user, "trace")
	return [16]byte(sum[:16])
}

// SpanID returns the id of a span that a run has only once: SpanJob or SpanQueue.
func (r RunID) SpanID(user, kind string) [8]byte {
	sum := r.hash(user, kind)
	return [8]byte(sum[:8])
}

func (r RunID) hash(user, purpose string) [sha256.Size]byte {
	return sha256.Sum256([]byte(strings.Join([]string{r.Cluster, user, r.Job, strconv.Itoa(r.Restart), purpose}, "\x00")))
}
