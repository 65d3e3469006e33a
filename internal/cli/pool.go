package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/jobgpumonitor/jgm/internal/pool"
	"github.com/jobgpumonitor/jgm/internal/view"
	poolview "github.com/jobgpumonitor/jgm/internal/view/pool"
)

func poolCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pool",
		Short: "Find free GPUs on machines without a scheduler, and run jobs on them",
		Long: `Find free GPUs on machines that you reach by ssh, and run jobs on them.

The node file and the job file hold JSON objects, one after another or in an array:

  {"name": "gpu1", "env": "torch"}
  {"command": "python", "args": ["train.py"], "relative_path": "~/project", "n_submission": 4}

A node needs nothing installed: where it has no jgm, this one is copied there.`,
		Example: `  jgm pool stat
  jgm pool sub -j jobs.json
  jgm pool ls`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(poolStatCommand(), poolSubCommand(), poolLsCommand(), poolCancelCommand())
	// The long flags are spelled as qgpu's, and also with hyphens like all others.
	cmd.SetGlobalNormalizationFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
	})
	return cmd
}

// percentage is a flag from 0 to 100.
type percentage float64

func (p *percentage) Type() string   { return "PERCENT" }
func (p *percentage) String() string { return strconv.FormatFloat(float64(*p), 'f', -1, 64) }

func (p *percentage) Set(text string) error {
	v, err := strconv.ParseFloat(strings.TrimSuffix(text, "%"), 64)
	if err != nil || !(v >= 0 && v <= 100) {
		return errors.New("want a percentage from 0 to 100")
	}
	*p = percentage(v)
	return nil
}

// poolFlags say which cards stat and sub look for.
type poolFlags struct {
	nodeFile string
	need     pool.Thresholds
}

const defaultNodeFile = "~/.qgpu_node_config.json"

func addPoolFlags(cmd *cobra.Command) *poolFlags {
	f := &poolFlags{need: pool.Thresholds{Compute: pool.DefaultFree, Memory: pool.DefaultFree}}
	cmd.Flags().StringVarP(&f.nodeFile, "node-config", "i", defaultNodeFile, "the node `FILE`")
	cmd.Flags().VarP((*percentage)(&f.need.Compute), "free-usage", "f", "least free compute (100 - utilisation) of an available card")
	cmd.Flags().VarP((*percentage)(&f.need.Memory), "free-memory", "F", "least free memory of an available card")
	return f
}

func (f *poolFlags) nodes() ([]pool.Node, error) {
	nodes, err := pool.ReadNodes(inHome(f.nodeFile))
	if errors.Is(err, fs.ErrNotExist) && f.nodeFile == defaultNodeFile {
		err = fmt.Errorf(`%s does not exist; write one {"name": "HOST"} in it for each machine, or name another file with -i`, defaultNodeFile)
	}
	return nodes, err
}

func inHome(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(os.Getenv("HOME"), rest)
	}
	return path
}

func poolStatCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "stat",
		Short: "Show every card of the pool, and which are available",
		Long: `Ask all nodes at once, and show each card: its model, how much of it is free,
who is on it, and whether 'jgm pool sub' would use it.`,
		Example: `  jgm pool stat
  jgm pool stat -i lab.json -f 50 -F 50 --watch`,
		Args: cobra.NoArgs,
	}
	flags, viewFlags := addPoolFlags(cmd), addViewFlags(cmd, 5*time.Second)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		nodes, err := flags.nodes()
		if err != nil {
			return err
		}
		p := pool.New()
		defer p.Close()
		type status struct {
			Nodes []pool.NodeStatus `json:"nodes"`
		}
		return showView(cmd, viewFlags,
			func(ctx context.Context) (status, error) { return status{p.Stat(ctx, nodes, flags.need)}, nil },
			func(w io.Writer, s view.Screen, data status) error { return poolview.Cards(w, s, data.Nodes) })
	}
	return cmd
}
