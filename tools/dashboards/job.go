package main

import (
	"net/url"

	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/units"
)

func jobBoard() *board {
	const (
		run      = `{jgm_run_id="$run"}`
		events   = `jgm.run.id:="$run" `
		outerBar = events + `event_name:="jgm.progress" jgm.progress.depth:=0 jgm.progress.total:>0 | math 100 * jgm.progress.n / jgm.progress.total as done`
		card     = "{{host_name}} GPU {{jgm_gpu_index}}"
	)
	perCard := func(metric string) string {
		return "max by (host_name, hw_id) (" + recent(metric+run) + ") * on (hw_id) group_left (jgm_gpu_index) " +
			"topk by (hw_id) (1, group by (hw_id, jgm_gpu_index) (last_over_time(hw_gpu_memory_limit_bytes" + run + "[15m])))"
	}
	limit := func(metric string) string { return "max by (host_name) (" + slow(metric+run) + ")" }
	// A job's usage is counted once per node; its commands' usage adds up.
	usage := func(of func(selector string) string) string {
		return "max by (host_name) (" + of(`{jgm_run_id="$run", jgm_usage_scope="job"}`) + ") or " +
			"sum by (host_name) (" + of(`{jgm_run_id="$run", jgm_usage_scope="command"}`) + ")"
	}
	memory := usage(func(s string) string { return recent("process_memory_usage_bytes" + s) })
	cpus := usage(func(s string) string { return "irate(process_cpu_time_seconds_total" + s + "[150s])" })
	explore := "/explore?schemaVersion=1&panes=" + url.QueryEscape(`{"a":{"datasource":"`) + "${traces}" +
		url.QueryEscape(`","queries":[{"refId":"A","query":"`) + "${__value.text}" + url.QueryEscape(`"}]}}`)

	return newBoard("jgm-job", "jgm / Job", "One run: why it ended, how far it got and what it used.", "now-24h").
		WithVariable(dashboard.NewDatasourceVariableBuilder("traces").Label("Traces").Type("jaeger")).
		WithVariable(fieldVariable("run", "Run", "jgm.run.id", jobEvents).AllowCustomValue(true)).
		WithPanel(listing("Verdict", 4, events+verdicts, when, column{"jgm.verdict.cause", "Cause"}, column{"_msg", "Why"},
			column{"jgm.verdict.try", "Try"}, column{"jgm.verdict.advice", "Next time"}).Description("Empty until the run has ended.")).
		WithPanel(figure("Progress", units.Percent, counted(outerBar+" | last 1 by (_time) | stats max(done) as done", "done")).Decimals(0)).
		WithPanel(figure("Mean GPU utilisation", units.PercentUnit, atEnd("avg(avg_over_time(hw_gpu_utilization_ratio"+run+"[$__range]))", "mean")).Decimals(0)).
		WithPanel(figure("Peak memory", units.BytesIEC, atEnd("max(max_over_time(jgm_memory_peak_bytes"+run+"[$__range]))", "peak"))).
		WithPanel(listing("Trace", 4, events+jobEvents+" trace_id:* | first 1 by (_time)", jobName, column{"user.name", "User"}, column{"trace_id", "Trace"}).
			Span(12).OverrideByName("Trace", cellLink("Open the trace", explore))).
		WithRow(dashboard.NewRowBuilder("GPUs")).
		WithPanel(graph("GPU utilisation", units.PercentUnit, over(perCard("hw_gpu_utilization_ratio"), card)).Span(8).Max(1)).
		WithPanel(graph("GPU memory", units.BytesIEC, over(perCard("hw_gpu_memory_usage_bytes"), card),
			over("max("+slow("hw_gpu_memory_limit_bytes"+run)+")", "limit")).Span(8)).
		WithPanel(graph("GPU power", units.Watt, over(perCard("hw_power_watts"), card)).Span(8).
			Description("Full utilisation at low power is how a hung collective looks.")).
		WithRow(dashboard.NewRowBuilder("Nodes")).
		WithPanel(graph("Memory against its limit", units.BytesIEC, over(memory, "{{host_name}}"), over(limit("jgm_memory_limit_bytes"), "{{host_name}} limit"))).
		WithPanel(graph("Busy CPUs", units.Number, over(cpus, "{{host_name}}"), over(limit("jgm_cpu_limit"), "{{host_name}} limit"))).
		WithRow(dashboard.NewRowBuilder("Program")).
		WithPanel(graph("Values", units.Number, over("avg by (jgm_value_name) ("+recent("jgm_value"+run)+")", "{{jgm_value_name}}"))).
		WithPanel(graph("Progress over time", units.Percent, countedOver(outerBar+" | stats by (jgm.progress.name) max(done) as done", "{{jgm.progress.name}}")).Max(100)).
		WithPanel(lines("Events", 8, events+`event_name:* -event_name:in("jgm.console", "jgm.heartbeat", "jgm.progress", "jgm.values")`).
			Description("Starts, ends, signals, exceptions, alerts and the scheduler's word.")).
		WithPanel(lines("Console", 16, events+`event_name:="jgm.console" -jgm.console.partial:=true`))
}
