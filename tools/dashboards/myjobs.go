package main

import "github.com/grafana/grafana-foundation-sdk/go/units"

func myJobsBoard() *board {
	const (
		mine   = `{user_name="$user"}`
		events = `user.name:="$user" `
	)
	total := func(field string) query {
		return counted(events+verdicts+" | filter "+field+":* | stats sum("+field+") as total", "total")
	}
	jobs := func(state string) query {
		return counted(events+states+" | stats count() if (jgm.job.state:="+state+") as jobs", state)
	}
	return newBoard("jgm-my-jobs", "jgm / My jobs", "One user's jobs: waiting, running and ended.", "now-7d").
		WithVariable(fieldVariable("user", "User", "user.name", jobEvents).AllowCustomValue(true)).
		WithPanel(figure("Running", units.Number, jobs("running"))).
		WithPanel(figure("Waiting", units.Number, jobs("pending"))).
		WithPanel(figure("Failed", units.Number, counted(events+verdicts+failed+" | stats count() as runs", "runs"))).
		WithPanel(figure("GPU-hours", units.Number, total("jgm.verdict.gpu_hours")).Decimals(1).Description("Of runs that have ended.")).
		WithPanel(figure("Idle GPU-hours", units.Number, total("jgm.verdict.gpu_idle_hours")).Decimals(1).Description("Of runs that have ended.")).
		WithPanel(figure("GPU energy", units.KiloWattHour, total("jgm.verdict.energy")).Description("Of runs that have ended.")).
		WithPanel(listing("Waiting and running", 7, events+states+" | filter -jgm.job.state:=ended | sort by (_time desc)",
			runID, jobName, column{"jgm.job.state", "State"}, column{"_time", "Since"}, column{"jgm.job.partition", "Partition"},
			column{"jgm.job.node_list", "Nodes"}, column{"jgm.job.reason", "Reason"})).
		WithPanel(listing("Ended", 10, events+verdicts+" | sort by (_time desc)",
			runID, jobName, when, column{"jgm.verdict.cause", "Cause"}, column{"_msg", "Why"})).
		WithPanel(graph("GPU utilisation by job", units.PercentUnit,
			over("avg by (jgm_job_id, service_name) ("+recent("hw_gpu_utilization_ratio"+mine)+")", "{{jgm_job_id}} {{service_name}}")).Max(1)).
		WithPanel(graph("Memory by job, as a share of its limit", units.PercentUnit,
			over("max by (jgm_job_id, service_name) ("+recent("process_memory_usage_bytes"+mine)+" / ignoring (jgm_usage_scope) group_left "+slow("jgm_memory_limit_bytes"+mine)+")",
				"{{jgm_job_id}} {{service_name}}")).Max(1)).
		WithPanel(listing("Alerts", 7, events+alerts, runID, jobName, when, column{"jgm.alert.kind", "Kind"}, column{"_msg", "What"}))
}
