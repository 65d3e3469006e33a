package main

import (
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/units"
)

func clusterBoard() *board {
	const (
		here   = `{service_namespace="$cluster"}`
		events = `service.namespace:="$cluster" `
	)
	with := func(metric, label string) string {
		return recent(metric + `{service_namespace="$cluster", ` + label + "}")
	}
	// A collector that restarts, or one of several, may report a figure again.
	total := func(series, by string) string { return "sum(max by (" + by + ") (" + series + "))" }
	gpus := func(state string) string {
		return total(with("jgm_cluster_gpus", `jgm_resource_state="`+state+`"`), "jgm_resource_model")
	}
	jobs := func(state string) string {
		return total(with("jgm_queue_jobs", `jgm_job_state="`+state+`"`), "jgm_job_partition")
	}
	cards := "max by (hw_id) (" + recent("hw_gpu_utilization_ratio"+here) + ")"
	busy := "sum(" + cards + " > bool 0.02)"
	wait := func(metric string) query {
		return over("max by (jgm_job_partition) ("+recent(metric+here)+")", "{{jgm_job_partition}}")
	}
	top := func(pipes, field, figure string) query {
		return counted(events+verdicts+pipes+" | stats by ("+field+") "+figure+" as total | first 15 by (total desc)", "{{"+field+"}}")
	}

	return newBoard("jgm-cluster", "jgm / Cluster", "What the cluster's GPUs do, how long jobs wait, and why they fail.", "now-7d").
		WithVariable(fieldVariable("cluster", "Cluster", "service.namespace", jobEvents).AllowCustomValue(true)).
		WithPanel(figure("GPUs allocated", units.Number, atEnd(gpus("allocated"), "allocated"))).
		WithPanel(figure("GPUs busy", units.Number, atEnd(busy, "busy")).Description("Above 2% utilisation, among those that are sampled.")).
		WithPanel(figure("GPUs free", units.Number, atEnd(gpus("free"), "free"))).
		WithPanel(figure("Jobs running", units.Number, atEnd(jobs("running"), "running"))).
		WithPanel(figure("Jobs waiting", units.Number, atEnd(jobs("pending"), "waiting"))).
		WithPanel(figure("Runs failed", units.Number, counted(events+verdicts+failed+" | stats count() as runs", "runs"))).
		WithRow(dashboard.NewRowBuilder("GPUs")).
		WithPanel(graph("Allocated against busy GPUs", units.Number, over(gpus("allocated"), "allocated"), over("count("+cards+")", "sampled"), over(busy, "busy")).Span(8).
			Description("A card is sampled under jgm run or by the node collector. Of the others nothing is known.")).
		WithPanel(graph("Idle GPUs by user", units.Number,
			over("count by (user_name) (max by (user_name, hw_id) ("+recent("hw_gpu_utilization_ratio"+here)+") <= 0.02)", "{{user_name}}")).Span(8)).
		WithPanel(ranking("Idle GPU-hours by user", top(" | filter jgm.verdict.gpu_idle_hours:*", "user.name", "sum(jgm.verdict.gpu_idle_hours)")).
			Decimals(1).Description("Of runs that ended in the time range.")).
		WithRow(dashboard.NewRowBuilder("Queue")).
		WithPanel(graph("Median wait of running jobs", units.Seconds, wait("jgm_queue_wait_median_seconds")).Span(8)).
		WithPanel(graph("Longest wait in the queue", units.Seconds, wait("jgm_queue_wait_max_seconds")).Span(8)).
		WithPanel(graph("Waiting jobs by reason", units.Number,
			over("sum by (jgm_job_native_reason) (max by (jgm_job_partition, jgm_job_native_reason) ("+recent("jgm_queue_pending"+here)+"))", "{{jgm_job_native_reason}}")).Span(8)).
		WithRow(dashboard.NewRowBuilder("Failures")).
		WithPanel(ranking("Failures by cause", top(failed, "jgm.verdict.cause", "count()"))).
		WithPanel(ranking("Failures by node", top(failed+" jgm.node.name:*", "jgm.node.name", "count()")).Description("The node that failed first.")).
		WithPanel(graph("Nodes by state", units.Number, over("max by (jgm_node_state) ("+recent("jgm_cluster_nodes"+here)+")", "{{jgm_node_state}}")).Span(8)).
		WithPanel(listing("Latest failures", 10, events+verdicts+failed+" | first 200 by (_time desc)",
			runID, jobName, column{"user.name", "User"}, when, column{"jgm.node.name", "Node"}, column{"jgm.verdict.cause", "Cause"}, column{"_msg", "Why"}))
}
