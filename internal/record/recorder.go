// Package record is one writer of a run. It takes events, samples and spans
// without ever waiting, masks their secrets, and stores them in the background,
// in bounded memory, whatever state the directory is in.
package record

import (
	"context"
	"io"
	"sync"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/exemplar"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"

	"github.com/jobgpumonitor/jgm/exporter/otlpfile"
	"github.com/jobgpumonitor/jgm/internal/mask"
	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/schema"
)

// Identity is what every line says of its origin.
type Identity struct {
	Run       schema.RunID
	Name      string // the job's
	User      string
	Host      string
	Scheduler string
	Rank      *int // nil unless distributed
}

// Options configure a Recorder.
type Options struct {
	Identity
	Root    string       // the directory; "" is spool.Root(), looked up in the background
	NoFiles bool         // write no files, only to Copy
	Copy    io.Writer    // if set, gets the lines of all signals too
	Fsync   bool         // make each append durable
	Masker  *mask.Masker // nil masks only what looks secret
	Warn    func(error)  // called at most once, when recording first fails
}

// Recorder records for one writer. Its methods are safe for concurrent use,
// and only Flush and Close wait.
type Recorder struct {
	opts     Options
	writerID string
	traceID  trace.TraceID
	rootID   trace.SpanID
	store    *store
	tracer   trace.Tracer

	meter   metric.Meter
	reader  *sdkmetric.ManualReader
	metrics *otlpfile.MetricExporter

	mu        sync.Mutex
	collected metricdata.ResourceMetrics
	open      []*Span
	opened    chan struct{}
}

// The SDK prints to stderr when the job's OTEL_* variables are malformed.
var silenceSDK = sync.OnceFunc(func() {
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) {}))
	otel.SetLogger(logr.Discard())
})

// Open starts a Recorder. It touches no file; the first record creates them.
func Open(opts Options) *Recorder {
	silenceSDK()
	r := &Recorder{
		opts:     opts,
		writerID: spool.NewWriterID(opts.Host),
		traceID:  opts.Run.TraceID(opts.User),
		rootID:   opts.Run.SpanID(opts.User, schema.SpanJob),
		reader:   sdkmetric.NewManualReader(),
		opened:   make(chan struct{}, 1),
	}
	res := r.resource()
	r.store = newStore(opts, r.writerID, res)
	r.tracer = r.newTracer(res)
	r.metrics = otlpfile.NewMetricExporter(r.store.sink(spool.Metrics))
	r.meter = sdkmetric.NewMeterProvider(
		sdkmetric.WithResource(res),
		sdkmetric.WithReader(r.reader),
		sdkmetric.WithExemplarFilter(exemplar.AlwaysOffFilter),
		sdkmetric.WithCardinalityLimit(0),
	).Meter(schema.ScopeName, metric.WithInstrumentationVersion(schema.FormatVersion))
	go r.store.run()
	return r
}

// resource returns the job's own OTEL_RESOURCE_ATTRIBUTES, masked, under ours.
// The SDK lays whatever it is given over the environment's, so a key of ours
// that does not apply has to be set all the same, to the empty value.
func (r *Recorder) resource() *resource.Resource {
	attrs := maskAll(r.opts.Masker, resource.Environment().Attributes(), true)
	attrs = append(attrs,
		schema.ServiceName.Of(r.opts.Masker.Text(r.opts.Name)),
		schema.Cluster.Of(r.opts.Run.Cluster),
		schema.Writer.Of(r.writerID),
		schema.Host.Of(r.opts.Host),
		schema.User.Of(r.opts.User),
		schema.Run.Of(r.opts.Run.String()),
		schema.JobID.Of(r.opts.Run.Job),
		schema.Scheduler.Of(r.opts.Scheduler),
	)
	if r.opts.Rank != nil {
		attrs = append(attrs, schema.Rank.Of(int64(*r.opts.Rank)))
	} else if resource.Environment().Set().HasValue(attribute.Key(schema.Rank)) {
		attrs = append(attrs, attribute.KeyValue{Key: attribute.Key(schema.Rank)})
	}
	return resource.NewSchemaless(attrs...)
}

// Identity returns whom the Recorder records for.
func (r *Recorder) Identity() Identity { return r.opts.Identity }

// Masker returns the Recorder's Masker. Events and spans are masked already;
// the labels of metrics are not.
func (r *Recorder) Masker() *mask.Masker { return r.opts.Masker }

// Meter makes the instruments that Collect reads.
func (r *Recorder) Meter() metric.Meter { return r.meter }

// Collect records the present value of every instrument.
func (r *Recorder) Collect() {
	r.mu.Lock()
	defer r.mu.Unlock()
	_ = r.reader.Collect(context.Background(), &r.collected) // one callback's failure leaves the others' points
	for _, scope := range r.collected.ScopeMetrics {
		for i := range scope.Metrics {
			scope.Metrics[i].Description = "" // it would be on every line
		}
	}
	if r.metrics.Export(context.Background(), &r.collected) != nil {
		r.Drop(1)
	}
}

// Drop counts records that the caller had to refuse.
func (r *Recorder) Drop(n int) { r.store.dropped.Add(int64(n)) }

// Dropped returns how many records were refused or pushed out of a full queue.
func (r *Recorder) Dropped() int64 { return r.store.dropped.Load() }

// Flush waits for one attempt to store all that was recorded, or for ctx.
func (r *Recorder) Flush(ctx context.Context) error { return r.store.flush(ctx) }

// Close flushes and stops the Recorder.
func (r *Recorder) Close(ctx context.Context) error {
	defer r.store.stop()
	return r.Flush(ctx)
}
