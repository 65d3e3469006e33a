// Demo is `make demo`: it starts VictoriaMetrics, VictoriaLogs and jgm-collector
// on loopback, runs an example job and reads it back. It runs at the top of the
// checkout, and keeps everything in _build/demo.
package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

type demo struct{ dir string }

func main() {
	log.SetFlags(0)
	log.SetPrefix("demo: ")
	dir, err := filepath.Abs("_build/demo")
	if err != nil {
		log.Fatal(err)
	}
	d := demo{dir}
	if len(os.Args) != 2 || os.Args[1] != "start" && os.Args[1] != "stop" {
		log.Fatal("usage: demo start|stop")
	}
	if err := d.stop(); err != nil {
		log.Fatal(err)
	}
	if os.Args[1] == "start" {
		if err := d.start(); err != nil {
			log.Fatalf("%v\n`make demo-stop` ends what was started.", err)
		}
	}
}

func (d demo) start() error {
	metrics, errMetrics := address("8428")
	logs, errLogs := address("9428")
	collector, errCollector := address("8888")
	if err := errors.Join(errMetrics, errLogs, errCollector, os.MkdirAll(filepath.Join(d.dir, "jgm"), 0o700)); err != nil {
		return err
	}
	metricsURL, logsURL := "http://"+metrics, "http://"+logs
	_, collectorPort, _ := net.SplitHostPort(collector)

	heading("Starting VictoriaMetrics, VictoriaLogs and jgm-collector")
	if err := d.serve(metricsURL+"/health", nil, "_build/victoria-metrics", "-httpListenAddr", metrics, "-storageDataPath", filepath.Join(d.dir, "metrics"),
		"-opentelemetry.usePrometheusNaming", "-search.latencyOffset=1s", "-search.disableCache"); err != nil {
		return err
	}
	if err := d.serve(logsURL+"/health", nil, "_build/victoria-logs", "-httpListenAddr", logs, "-storageDataPath", filepath.Join(d.dir, "logs"), "-defaultMsgValue= "); err != nil {
		return err
	}
	env := []string{
		"JGM_VICTORIA_METRICS_URL=" + metricsURL, "JGM_VICTORIA_LOGS_URL=" + logsURL,
		"JGM_STATE_DIR=" + filepath.Join(d.dir, "state"), "JGM_METRICS_PORT=" + collectorPort,
	}
	if err := d.serve("http://"+collector+"/metrics", env, "bin/jgm-collector", "--set", "receivers::jgm_file::scheduler::type=none",
		"--config", "deploy/collector/site.yaml", "--config", "deploy/collector/only.yaml", "--config", "deploy/collector/victoria.yaml"); err != nil {
		return err
	}

	began := time.Now()
	for _, args := range [][]string{append([]string{"run", "--name", "demo", "--"}, exampleJob()...), {"show"}, {"report", "--output-dir", "_build/demo/report"}} {
		if err := d.jgm(args...); err != nil {
			return err
		}
	}

	heading("Reading the job back from the backends")
	records, errLogs := count(logsURL+"/select/logsql/stats_query", `service.name:=demo | stats count() as n, count() if (event_name:="jgm.command.end") as ended | filter ended:>0 | fields n`)
	series, errMetrics := count(metricsURL+"/api/v1/query", `count(last_over_time({service_name="demo"}[1h]) keep_metric_names)`)
	if err := cmp.Or(errLogs, errMetrics); err != nil {
		return fmt.Errorf("the job did not arrive; see %s/jgm-collector.log: %w", d.dir, err)
	}
	fmt.Printf(`VictoriaLogs has %s records of it, and VictoriaMetrics %s series.

  Logs     %s/select/vmui/#/?query=service.name%%3Ademo&g0.relative_time=last_24_hours&limit=500
  Metrics  %s/vmui/#/?g0.expr=jgm_value&g0.range_input=%s&g0.end_input=%s&g0.relative_time=none
  Report   file://%s/report/report.html

Your own commands show up there too:  JGM_DIR=%[7]s/jgm bin/jgm run -- CMD
The servers run until:                make demo-stop
`, records, series, logsURL, metricsURL, time.Since(began).Round(time.Second), time.Now().UTC().Format("2006-01-02T15:04:05"), d.dir)
	return nil
}

func heading(text string) { fmt.Printf("\n== %s\n", text) }

// exampleJob is a Python program, or a shell loop on a machine without Python 3.9.
func exampleJob() []string {
	if exec.Command("python3", "-c", "import sys; sys.exit(sys.version_info < (3, 9))").Run() == nil {
		return []string{"python3", "examples/demo.py"}
	}
	return []string{"sh", "deploy/demo/job.sh"}
}

// jgm runs with the demo's directory and none of the user's own settings.
func (d demo) jgm(args ...string) error {
	heading("jgm " + strings.Join(args, " "))
	cmd := exec.Command("bin/jgm", args...)
	cmd.Env = append(os.Environ(), "JGM_DIR="+filepath.Join(d.dir, "jgm"), "JGM_CONFIG="+filepath.Join(d.dir, "config.json"), "JGM_SAMPLE_S=1", "JGM_SCHEDULER=none")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("jgm %s failed: %w", args[0], err)
	}
	return nil
}

func get(address string) ([]byte, error) {
	resp, err := (&http.Client{Timeout: 10 * time.Second}).Get(address)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", resp.Status, body)
	}
	return body, err
}

// count waits until a query has a result, and returns its value.
func count(endpoint, query string) (n string, err error) {
	err = retry(func() error {
		body, err := get(endpoint + "?query=" + url.QueryEscape(query))
		if err != nil {
			return err
		}
		var answer struct {
			Data struct{ Result []struct{ Value [2]any } }
		}
		if err := json.Unmarshal(body, &answer); err != nil || len(answer.Data.Result) == 0 {
			return cmp.Or(err, fmt.Errorf("no result for %s", query))
		}
		n = fmt.Sprint(answer.Data.Result[0].Value[1])
		return nil
	})
	return n, err
}
