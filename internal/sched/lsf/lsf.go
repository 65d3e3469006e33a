// Package lsf reads IBM Spectrum LSF 10.1 through the JSON output of its commands.
package lsf

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/schema"
)

type scheduler struct {
	run sched.Runner
	now func() time.Time
	// noGPUField is set for the fix packs that refuse the field gpu_num.
	noGPUField atomic.Bool
}

// New returns the LSF that run reaches.
func New(run sched.Runner) sched.Scheduler { return &scheduler{run: run, now: time.Now} }

func (*scheduler) Name() string { return Name }

func (*scheduler) Cluster(context.Context) (string, error) { return Name, nil }

// ask returns a command's records, with nil for each that cannot be read.
func (s *scheduler) ask(ctx context.Context, name, fields string, args ...string) ([]sched.Fields, error) {
	out, err := s.run(ctx, sched.Command{Name: name, Args: append([]string{"-o", fields, "-json"}, args...)})
	// Having nothing to show is a failure to LSF.
	if err != nil && !sched.Said(err, "job found", "is not found") && !strings.Contains(out, `"RECORDS"`) {
		return nil, err
	}
	if said := strings.TrimSpace(out); said == "" || strings.HasPrefix(said, "No ") && strings.HasSuffix(said, "job found") {
		return nil, nil
	}
	records, ok := parseRecords(out)
	if !ok {
		return nil, sched.Rubbish(name, out)
	}
	return records, nil
}

func parseRecords(out string) ([]sched.Fields, bool) {
	var document struct {
		Command string
		Records []json.RawMessage
	}
	if json.Unmarshal(sched.RepairJSON(out), &document) != nil {
		// Each record has its braces on lines of their own, so a broken one can be left behind.
		_, list, found := strings.Cut(out, `"RECORDS"`)
		if !found || !strings.HasSuffix(strings.Join(strings.Fields(list[max(len(list)-40, 0):]), ""), "]}") {
			return nil, false
		}
		document.Records = nil
		var record strings.Builder
		for line := range strings.Lines(list) {
			switch strings.TrimSpace(line) {
			case "{":
				record.Reset()
				record.WriteString(line)
			case "}", "},":
				if strings.HasPrefix(line, " ") { // not the document's own
					document.Records = append(document.Records, sched.RepairJSON(record.String()+"}"))
				}
			default:
				record.WriteString(line)
			}
		}
	}
	records := make([]sched.Fields, len(document.Records))
	for i, raw := range document.Records {
		_ = json.Unmarshal(raw, &records[i]) // readers count a nil record
	}
	return records, document.Command != "" || len(records) > 0
}

const jobFields = "jobid jobindex stat user queue proj_name job_name exec_host nreq_slot memlimit runtimelimit " +
	"submit_time start_time estimated_start_time finish_time run_time cpu_used max_mem " +
	"exit_code exit_reason pend_reason sub_cwd exec_cwd output_file error_file"

func (s *scheduler) bjobs(ctx context.Context, args ...string) (sched.Listing, error) {
	fields := jobFields
	if !s.noGPUField.Load() {
		fields += " gpu_num"
	}
	records, err := s.ask(ctx, "bjobs", fields, args...)
	if sched.Said(err, "gpu_num") {
		s.noGPUField.Store(true)
		records, err = s.ask(ctx, "bjobs", jobFields, args...)
	}
	var list sched.Listing
	for _, f := range records {
		if job, ok := readJob(f, s.now()); ok {
			list.Jobs = append(list.Jobs, job)
		} else if !strings.Contains(f["ERROR"], "found") {
			list.Unreadable++
		}
	}
	if len(list.Jobs) == 0 && list.Unreadable > 0 {
		return sched.Listing{}, errors.New("cannot read what bjobs printed: none of its records is a job")
	}
	return list, err
}

func (s *scheduler) Queue(ctx context.Context, f sched.Filter) (sched.Listing, error) {
	if err := f.Check(); err != nil {
		return sched.Listing{}, err
	}
	return s.bjobs(ctx, "-u", cmp.Or(f.User, "all"))
}

// Accounting reaches back as far as the site's CLEAN_PERIOD, an hour by default.
func (s *scheduler) Accounting(ctx context.Context, f sched.Filter, since time.Time) (sched.Listing, error) {
	if err := f.Check(); err != nil {
		return sched.Listing{}, err
	}
	list, err := s.bjobs(ctx, "-d", "-u", cmp.Or(f.User, "all"))
	return list.Ended(since.Add(-time.Minute)), err // LSF's times have no seconds
}

func (s *scheduler) Job(ctx context.Context, id string) ([]sched.Job, error) {
	number, index, _ := strings.Cut(strings.NewReplacer("[", "_", "]", "").Replace(id), "_")
	var named sched.Job
	if !setID(&named, number, index) {
		return sched.Found(id, nil)
	}
	list, err := s.bjobs(ctx, "-a", named.NativeID)
	return sched.Found(named.ID, list.Jobs, err)
}

// Nodes counts job slots as CPUs. bhosts -o has no fields for memory or GPUs.
func (s *scheduler) Nodes(ctx context.Context) ([]sched.Node, error) {
	records, err := s.ask(ctx, "bhosts", "host_name status max njobs", "-X")
	var nodes []sched.Node
	for _, f := range records {
		n := sched.Node{Name: f["HOST_NAME"], CPUs: sched.Count(f["MAX"]), CPUsUsed: sched.Count(f["NJOBS"])}
		switch n.State = n.StateByUse(); f["STATUS"] {
		case "ok", "closed_Full":
		case "closed_Excl", "closed_Cu_excl":
			n.State, n.CPUsUsed = schema.NodeAllocated, n.CPUs
		case "unavail", "unreach", "closed_LIM":
			n.State, n.Reason = schema.NodeDown, f["STATUS"]
		default: // closed by an administrator, a lock, the load or a time window
			n.Flags, n.Reason = []string{schema.NodeDrain}, f["STATUS"]
		}
		if n.Name != "" {
			nodes = append(nodes, n)
		}
	}
	return nodes, err
}

func (s *scheduler) Partitions(ctx context.Context) ([]sched.Partition, error) {
	records, err := s.ask(ctx, "bqueues", "queue_name status")
	var queues []sched.Partition
	for _, f := range records {
		if name := f["QUEUE_NAME"]; name != "" {
			queues = append(queues, sched.Partition{Name: name, Up: strings.HasSuffix(f["STATUS"], ":Active")})
		}
	}
	return queues, err
}

func (*scheduler) Reservations(context.Context) ([]sched.Reservation, error) {
	return nil, sched.Unsupported("jgm does not read LSF's advance reservations; brsvs lists them")
}
