package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/jobgpumonitor/jgm/internal/pool"
	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/internal/view"
	poolview "github.com/jobgpumonitor/jgm/internal/view/pool"
)

type poolSubFlags struct {
	*poolFlags
	jobFile, resume           string
	dry, isolate, fresh, json bool
	interval                  seconds
}

func poolSubCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sub -j FILE",
		Short: "Start jobs on available cards, and the rest as cards come free",
		Long: `Start one job on each available card, emptiest first, and the others as cards come
free. It returns once the last job has started; the jobs go on without it.

If it is interrupted, the same command goes on where it stopped, and starts no job
twice. Each job runs under 'jgm run', with these variables:

  QG_NODE_ID    the node's index in the node file
  QG_GPU_ID     the card's index on the node
  QG_LOG_PATH   node<N>_gpu<G>.log.txt`,
		Example: `  jgm pool sub -j jobs.json -d
  jgm pool sub -j jobs.json --isolate`,
		Args: cobra.NoArgs,
	}
	f := &poolSubFlags{poolFlags: addPoolFlags(cmd), interval: seconds(5 * time.Second)}
	cmd.Flags().StringVarP(&f.jobFile, "job-config", "j", "", "the job `FILE`")
	cmd.Flags().BoolVarP(&f.dry, "dry", "d", false, "show the plan and start nothing")
	cmd.Flags().BoolVar(&f.isolate, "isolate", false, "set CUDA_VISIBLE_DEVICES, so that a job sees only its card")
	cmd.Flags().StringVar(&f.resume, "resume", "", "go on with the unfinished `SUBMISSION`, as it was made")
	cmd.Flags().BoolVar(&f.fresh, "new", false, "start every job, even if an unfinished submission has the same")
	cmd.Flags().Var(&f.interval, "interval", "pause between two looks for free cards")
	cmd.Flags().BoolVar(&f.json, "json", false, "print the plan, or at the end the jobs, as JSON")
	cmd.MarkFlagsMutuallyExclusive("resume", "job-config")
	cmd.MarkFlagsMutuallyExclusive("resume", "new")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		s, err := f.submission(cmd)
		if err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
		defer stop()
		p := pool.New()
		defer p.Close()
		if !f.dry {
			return f.submit(ctx, cmd, p, s)
		}
		out, nodes := cmd.OutOrStdout(), p.Stat(ctx, s.Nodes, s.Need)
		if f.json {
			return printJSON(out, map[string]any{"plan": s.Plan(nodes), "nodes": nodes})
		}
		return poolview.Plan(out, view.Detect(out), s.Plan(nodes), nodes)
	}
	return cmd
}

// submission returns the one to go on with, or a new one.
func (f *poolSubFlags) submission(cmd *cobra.Command) (*pool.Submission, error) {
	dir, err := filepath.Abs(spool.Root())
	if err != nil {
		return nil, err
	}
	if f.resume != "" {
		return f.resumed(cmd, dir)
	}
	if f.jobFile == "" {
		return nil, errors.New("name the job file with -j; see 'jgm pool sub --help'")
	}
	order := pool.Order{Need: f.need, Isolate: f.isolate}
	if order.Jobs, err = pool.ReadJobs(inHome(f.jobFile)); err != nil {
		return nil, err
	}
	if order.Nodes, err = f.nodes(); err != nil {
		return nil, err
	}
	if order.JobFile, err = filepath.Abs(inHome(f.jobFile)); err != nil {
		return nil, err
	}
	var s *pool.Submission
	if !f.fresh {
		if s, err = pool.Resumable(dir, order); err != nil {
			return nil, err
		}
	}
	if s == nil {
		return pool.Draft(dir, order), nil
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "jgm: resuming %s, which has these jobs and %d of %d still to start; --new would start them all again\n",
		s.ID, s.Count(pool.Waiting, pool.Starting), len(s.Tasks))
	s.Nodes, s.Need, s.Isolate = order.Nodes, order.Need, order.Isolate
	return s, nil
}

// resumed returns the submission that --resume names, changed by the flags given.
func (f *poolSubFlags) resumed(cmd *cobra.Command, dir string) (*pool.Submission, error) {
	all, err := pool.Submissions(dir, false)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(all, func(s *pool.Submission) bool { return s.ID == f.resume })
	if i < 0 {
		return nil, fmt.Errorf("no submission %q; it is the part of a job's id before the _ in 'jgm pool ls'", f.resume)
	}
	s, given := all[i], cmd.Flags().Changed
	if given("free-usage") {
		s.Need.Compute = f.need.Compute
	}
	if given("free-memory") {
		s.Need.Memory = f.need.Memory
	}
	if given("isolate") {
		s.Isolate = f.isolate
	}
	if given("node-config") {
		s.Nodes, err = f.nodes()
	}
	return s, err
}

func (f *poolSubFlags) submit(ctx context.Context, cmd *cobra.Command, p *pool.Pool, s *pool.Submission) error {
	out, messages := cmd.OutOrStdout(), cmd.ErrOrStderr()
	if f.json {
		out = io.Discard
	}
	progress := poolview.NewProgress(out, messages, s)
	err := p.Submit(ctx, s, time.Duration(f.interval), progress.Show)
	progress.Clear()
	switch {
	case errors.Is(err, context.Canceled):
		fmt.Fprintf(messages, "jgm: interrupted with %d of %d jobs still to start. Those started go on, and the same command resumes %s.\n",
			s.Count(pool.Waiting, pool.Starting), len(s.Tasks), s.ID)
		return exitStatus(130)
	case err != nil:
		return err
	}
	fmt.Fprintf(messages, "Nothing is left to start in %s. Follow the jobs with 'jgm pool ls', or one with 'jgm logs -f %s'.\n", s.ID, s.Tasks[0].ID)
	if f.json {
		return printJSON(cmd.OutOrStdout(), poolJobs{s.Tasks})
	}
	return nil
}
