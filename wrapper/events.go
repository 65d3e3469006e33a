package wrapper

import (
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"

	"al.essio.dev/pkg/shellescape"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/log"
	"golang.org/x/sys/unix"

	"github.com/jobgpumonitor/jgm/internal/record"
	"github.com/jobgpumonitor/jgm/internal/version"
	"github.com/jobgpumonitor/jgm/internal/view"
	"github.com/jobgpumonitor/jgm/schema"
)

// Bounds on the recorded command line, which a glob can make megabytes long.
const (
	maxArgs     = 256
	maxArgBytes = 4 << 10
	maxBodyText = 500
)

func (s *recording) emit(name string, at time.Time, severity log.Severity, body string, attrs ...attribute.KeyValue) {
	s.rec.Emit(record.Event{Name: name, Time: at, Severity: severity, Body: body, Attrs: attrs, Span: s.span})
}

// args returns the command line as it is recorded.
func (s *recording) args() []string {
	args := s.rec.Masker().Args(s.opts.Args[:min(len(s.opts.Args), maxArgs)])
	for i, arg := range args {
		args[i] = shorten(arg, maxArgBytes, s.rec.Masker())
	}
	if more := len(s.opts.Args) - maxArgs; more > 0 {
		args = append(args, fmt.Sprintf("[jgm: %d more arguments]", more))
	}
	return args
}

func (s *recording) recordStart() {
	select {
	case <-s.rec.SpanOpened(): // the start lists them
	default:
	}
	args, container := s.args(), FindContainer(os.Getenv)
	attrs := append(s.job.Placement.Attributes(),
		schema.Args.Of(args),
		schema.Version.Of(version.Version),
		schema.HeartbeatInterval.Of(s.settings.Heartbeat.Seconds()),
		schema.Environment.Of(recordedEnvironment(os.Environ(), s.settings.EnvInclude, s.rec.Masker())...),
		s.rec.OpenSpans(),
	)
	if s.pid != 0 {
		attrs = append(attrs, schema.PID.Of(int64(s.pid)))
	}
	for _, text := range []attribute.KeyValue{
		schema.WorkDir.Of(s.job.WorkDir),
		schema.Stdout.Of(s.job.Stdout), schema.Stderr.Of(s.job.Stderr),
		schema.ContainerRuntime.Of(container.Runtime), schema.ContainerImage.Of(container.Image),
		schema.GitCommit.Of(s.job.Git.Commit), schema.GitBranch.Of(s.job.Git.Branch),
	} {
		if text.Value.AsString() != "" {
			attrs = append(attrs, text)
		}
	}
	command := shorten(shellescape.QuoteCommand(args), maxBodyText, s.rec.Masker())
	s.emit(schema.EventCommandStart, s.started, log.SeverityInfo, fmt.Sprintf("started on %s: %s", s.job.Host, command), attrs...)
}

func (s *recording) recordHeartbeat(at time.Time) {
	body, severity := "running for "+view.Duration(at.Sub(s.started)), log.SeverityDebug
	attrs := []attribute.KeyValue{
		schema.Elapsed.Of(at.Sub(s.started).Seconds()),
		schema.HeartbeatInterval.Of(s.settings.Heartbeat.Seconds()),
		s.rec.OpenSpans(),
	}
	if dropped := s.rec.Dropped(); dropped > 0 {
		attrs = append(attrs, schema.Dropped.Of(dropped))
	}
	if stuck := s.usage.stall.Load(); stuck != nil {
		body, severity = body+"; no progress for "+view.Duration(at.Sub(stuck.since)), log.SeverityWarn
		attrs = append(attrs, schema.StallReason.Of(stuck.reason), schema.StallSeconds.Of(at.Sub(stuck.since).Seconds()))
	}
	s.emit(schema.EventHeartbeat, at, severity, body, attrs...)
}

func (s *recording) recordSignal(sig syscall.Signal, at time.Time, forwarded bool) {
	if sig != unix.SIGWINCH {
		s.emit(schema.EventSignal, at, log.SeverityWarn, "received "+signalName(sig),
			schema.SignalName.Of(signalName(sig)), schema.SignalNum.Of(int64(sig)), schema.Forwarded.Of(forwarded))
	}
}

func signalName(sig syscall.Signal) string {
	if name := unix.SignalName(sig); name != "" {
		return name
	}
	return "SIG" + strconv.Itoa(int(sig))
}

// ending is how a command ended. Only its parent knows status and rusage for sure.
type ending struct {
	status *syscall.WaitStatus
	rusage *syscall.Rusage
	at     time.Time
}

// describe returns the end in words, whether it is a failure, and the attributes
// that the event and the spans share.
func (e ending) describe() (words string, failed bool, attrs []attribute.KeyValue) {
	switch {
	case e.status == nil:
		return "ended without telling how", false, nil
	case e.status.Signaled():
		name := signalName(e.status.Signal())
		return "killed by " + name, true, []attribute.KeyValue{schema.SignalName.Of(name), schema.ErrorType.Of(name)}
	}
	code := e.status.ExitStatus()
	attrs = []attribute.KeyValue{schema.ExitCode.Of(int64(code))}
	if code != 0 {
		attrs = append(attrs, schema.ErrorType.Of(strconv.Itoa(code)))
	}
	return fmt.Sprintf("exited with code %d", code), code != 0, attrs
}

func (s *recording) recordEnd(e ending) {
	words, failed, attrs := e.describe()
	failure, severity := "", log.SeverityInfo
	if failed {
		failure, severity = words, log.SeverityError
	}
	now := time.Now() // after all of the command's output
	s.span.End(now, failure, attrs...)
	if s.root != nil {
		s.root.End(now, failure, attrs...)
	}

	elapsed, totals := e.at.Sub(s.started), &s.console.Totals
	body := words + " after " + view.Duration(elapsed)
	attrs = append(attrs, schema.Elapsed.Of(elapsed.Seconds()), schema.Dropped.Of(s.rec.Dropped()))
	if e.status != nil && e.status.Signaled() {
		attrs = append(attrs, schema.SignalNum.Of(int64(e.status.Signal())), schema.CoreDumped.Of(e.status.CoreDump()))
	}
	if e.rusage != nil {
		cpu := time.Duration(e.rusage.Utime.Nano() + e.rusage.Stime.Nano()).Seconds()
		body += fmt.Sprintf(", %.1f CPU-seconds", cpu)
		attrs = append(attrs, schema.CPUSeconds.Of(cpu))
	}
	if s.console.Tapped() {
		attrs = append(attrs, schema.ConsoleBytes.Of(totals.Bytes.Load()),
			schema.SkippedLines.Of(totals.SkippedLines.Load()), schema.SkippedBytes.Of(totals.SkippedBytes.Load()))
	}
	if s.hook != nil {
		attrs = append(attrs, schema.PythonProcesses.Of(int64(s.hook.Pythons())))
	}
	if s.usage != nil {
		attrs = append(attrs, s.usage.totals()...)
	}
	s.emit(schema.EventCommandEnd, now, severity, body, attrs...)
}

// recordFailure records a command that could not be started, as a shell would show it.
func (s *recording) recordFailure(failure error, status syscall.WaitStatus) {
	s.recordStart()
	s.emit(schema.EventConsole, time.Now(), log.SeverityError, "jgm: "+failure.Error(), schema.Stream.Of(schema.StreamStderr))
	s.end(ending{status: &status, at: time.Now()})
}
