package detect

import (
	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/schema"
)

// launchers set a rank in each process that they start. The innermost comes
// first: torchrun runs under mpirun, which runs under srun.
var launchers = []struct{ rank, local, size string }{
	{"RANK", "LOCAL_RANK", "WORLD_SIZE"},
	{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_SIZE"},
	{"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_SIZE"},
	{"PMI_RANK", "MPI_LOCALRANKID", "PMI_SIZE"},
}

// FromEnv describes the job that a process is in, from its environment and the
// node files named there. It runs no command. The run id is the one that the
// scheduler's Queue and Accounting give for that job.
func FromEnv(getenv func(string) string) sched.Placement {
	p := sched.Placement{Scheduler: schema.NoScheduler, Cluster: schema.LocalCluster}
	for _, kind := range kinds {
		if found, ok := kind.fromEnv(getenv); ok {
			p = found
			break
		}
	}
	p.Name = sched.CleanText(p.Name)
	setRank(&p, getenv)
	return p
}

func setRank(p *sched.Placement, env sched.Env) {
	for _, l := range launchers {
		rank, size := env(l.rank), env.Count(l.size)
		if !sched.IsNumber(rank) || sched.Count(rank) >= size {
			continue
		}
		if size == 1 { // a world of one inside each of srun's tasks leaves them their ranks
			continue
		}
		if p.Rank == nil || *p.Rank != sched.Count(rank) {
			p.LocalRank = nil
		}
		p.Rank, p.WorldSize = new(sched.Count(rank)), size
		if local := env(l.local); sched.IsNumber(local) {
			p.LocalRank = new(sched.Count(local))
		}
		return
	}
	// PMIx gives no size. Under srun it repeats what Slurm has said.
	if rank := env("PMIX_RANK"); p.Rank == nil && !sched.IsNumber(p.Step) && sched.IsNumber(rank) {
		p.Rank = new(sched.Count(rank))
	}
}
