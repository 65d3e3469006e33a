package story

import (
	"fmt"
	"time"
)

// dialect writes requests as one scheduler takes them in a job script. Each is
// for one node, and is empty where the scheduler has no such request.
type dialect string

func (r *run) dialect() dialect { return dialect(r.s.Scheduler) }

func (d dialect) memory(bytes float64) string {
	n, unit := int64(bytes/mib), "M"
	if n%1024 == 0 {
		n, unit = n/1024, "G"
	}
	return map[dialect]string{
		"slurm": fmt.Sprintf("#SBATCH --mem=%d%s", n, unit),
		"pbs":   fmt.Sprintf("#PBS -l mem=%d%cb", n, unit[0]+'a'-'A'),
		"lsf":   fmt.Sprintf(`#BSUB -M %d%sB -R "rusage[mem=%[1]d%[2]sB/host]"`, n, unit),
	}[d]
}

func (d dialect) time(limit time.Duration) string {
	total := int64((limit + time.Minute - 1) / time.Minute)
	hours, minutes := total/60, total%60
	slurm := fmt.Sprintf("%02d:%02d:00", hours, minutes)
	if hours >= 24 {
		slurm = fmt.Sprintf("%d-%02d:%02d:00", hours/24, hours%24, minutes)
	}
	return map[dialect]string{
		"slurm": "#SBATCH --time=" + slurm,
		"oar":   fmt.Sprintf("#OAR -l walltime=%d:%02d:00", hours, minutes),
		"pbs":   fmt.Sprintf("#PBS -l walltime=%02d:%02d:00", hours, minutes),
		"lsf":   fmt.Sprintf("#BSUB -W %d:%02d", hours, minutes),
	}[d]
}

func (d dialect) cpus(perTask, tasks int64) string {
	return map[dialect]string{
		"slurm": fmt.Sprintf("#SBATCH --cpus-per-task=%d", perTask),
		"oar":   fmt.Sprintf("#OAR -l /core=%d", perTask*tasks),
		"pbs":   fmt.Sprintf("#PBS -l ncpus=%d", perTask*tasks),
		"lsf":   fmt.Sprintf("#BSUB -n %d", perTask*tasks),
	}[d]
}

func (d dialect) gpus(n int64) string {
	return map[dialect]string{
		"slurm": fmt.Sprintf("#SBATCH --gres=gpu:%d", n),
		"oar":   fmt.Sprintf("#OAR -l /gpu=%d", n),
		"pbs":   fmt.Sprintf("#PBS -l ngpus=%d", n),
		"lsf":   fmt.Sprintf(`#BSUB -gpu "num=%d"`, n),
	}[d]
}

func (d dialect) nodes(n int64) string {
	return map[dialect]string{
		"slurm": fmt.Sprintf("#SBATCH --nodes=%d", n),
		"oar":   fmt.Sprintf("#OAR -l /host=%d", n),
		"pbs":   fmt.Sprintf("#PBS -l select=%d", n),
		"lsf":   fmt.Sprintf("#BSUB -nnodes %d", n),
	}[d]
}
