package main

import (
	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/cog/variants"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
)

// Dashboards name their data sources by variable, so that they work with a
// site's own as well as with those that we provision.
var (
	metricsSource = common.DataSourceRef{Type: new("prometheus"), Uid: new("${metrics}")}
	logsSource    = common.DataSourceRef{Type: new("victoriametrics-logs-datasource"), Uid: new("${logs}")}
)

// query is one of a panel's targets, once it has been given its letter.
type query struct {
	source common.DataSourceRef
	build  func(ref string) cog.Builder[variants.Dataquery]
}

// over is a PromQL query over the dashboard's time range.
func over(expr, legend string) query {
	return query{metricsSource, func(ref string) cog.Builder[variants.Dataquery] {
		return prometheus.NewDataqueryBuilder().RefId(ref).Expr(expr).LegendFormat(legend).Range()
	}}
}

// atEnd is a PromQL query at the end of the time range.
func atEnd(expr, legend string) query {
	return query{metricsSource, func(ref string) cog.Builder[variants.Dataquery] {
		return prometheus.NewDataqueryBuilder().RefId(ref).Expr(expr).LegendFormat(legend).Instant()
	}}
}

// recent keeps a series only while it is being sampled, which is at least once a
// minute. Pushed series are not marked stale, so an ended job would else linger.
func recent(selector string) string { return "last_over_time(" + selector + "[150s])" }

// slow is recent for limits, which are repeated only every few minutes.
func slow(selector string) string { return "last_over_time(" + selector + "[5m])" }

func logsQL(kind, expr, legend string) query {
	return query{logsSource, func(ref string) cog.Builder[variants.Dataquery] {
		return variants.NewUnknownDataqueryBuilderFromObject(variants.UnknownDataquery{
			"refId": ref, "queryType": kind, "expr": expr, "legendFormat": legend,
		})
	}}
}

// The three kinds of LogsQL query: records, figures, and figures over time.
func records(expr string) query             { return logsQL("instant", expr, "") }
func counted(expr, legend string) query     { return logsQL("stats", expr, legend) }
func countedOver(expr, legend string) query { return logsQL("statsRange", expr, legend) }

// Records may come twice, and a later verdict corrects an earlier one. These
// pipes leave the one that holds for each run.
const (
	verdicts = `event_name:="jgm.verdict"` +
		` | format "3" as doubt | format if (jgm.verdict.final:=true) "2" as doubt` +
		` | format if (jgm.verdict.final:=true -jgm.verdict.cause:=unknown) "1" as doubt` +
		` | first 1 by (doubt, _time desc) partition by (jgm.run.id)`
	states = `event_name:="jgm.scheduler.state"` +
		` | format "3" as age | format if (jgm.job.state:=running) "2" as age | format if (jgm.job.state:=ended) "1" as age` +
		` | first 1 by (age, _time desc) partition by (jgm.run.id)`
	alerts = `event_name:="jgm.alert" | first 1 by (_time) partition by (log.record.uid) | sort by (_time desc)`
)

// failed keeps the verdicts of runs that ended against their owner's will.
const failed = ` | filter -jgm.verdict.cause:in(completed, cancelled)`

func sourceVariable(name, label string, source common.DataSourceRef) *dashboard.DatasourceVariableBuilder {
	return dashboard.NewDatasourceVariableBuilder(name).Label(label).Type(*source.Type)
}

// fieldVariable offers the values of a field in the records that match a filter.
func fieldVariable(name, label, field, filter string) *dashboard.QueryVariableBuilder {
	return dashboard.NewQueryVariableBuilder(name).Label(label).Datasource(logsSource).
		Query(dashboard.StringOrMap{Map: map[string]any{"refId": name, "type": "fieldValue", "field": field, "query": filter, "limit": 10000}}).
		Refresh(dashboard.VariableRefreshOnTimeRangeChanged).Sort(dashboard.VariableSortAlphabeticalAsc)
}

// jobEvents are few, and every run has one.
const jobEvents = `event_name:in("jgm.command.start", "jgm.scheduler.state", "jgm.verdict")`
