package host

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// JobGroup is the cgroup in which a scheduler keeps all of one job on this node.
type JobGroup struct {
	Cgroup
	Scheduler string
	// ID is the job's number. Slurm 26.05 names v2 directories without it.
	ID string
	// Node and UID are what the path tells, if anything.
	Node string
	UID  *int
}

// Job returns the job's cgroup that this one lies in. It spans only the
// hierarchies in which the scheduler has made one.
func (c Cgroup) Job() (job JobGroup, ok bool) {
	for controller, p := range c.places {
		parts := strings.Split(p.path, "/")
		for i := 2; i < len(parts); i++ {
			scheduler, id := jobDirectory(parts[:i], parts[i], parts[i+1:])
			if scheduler == "" {
				continue
			}
			if !ok {
				job, ok = JobGroup{Scheduler: scheduler, ID: id}, true
				job.readPath(parts[:i])
			}
			p.path = strings.Join(parts[:i+1], "/")
			job.places[controller] = p
			break
		}
	}
	return job, ok
}

// jobDirectory tells whether name, between the directories above and below it,
// is a scheduler's directory for a job. It takes the outermost, since a user
// can name those below a delegated cgroup.
func jobDirectory(above []string, name string, below []string) (scheduler, id string) {
	parent := above[len(above)-1]
	under := func(prefix string) bool {
		return slices.ContainsFunc(above, func(dir string) bool { return strings.HasPrefix(dir, prefix) })
	}
	switch stepd := strings.HasSuffix(parent, "slurmstepd.scope"); {
	case under("user@"):
	case (stepd || strings.HasPrefix(parent, "uid_")) && strings.HasPrefix(name, "job_"):
		scheduler, id = "slurm", LeadingNumber(name[len("job_"):]) // /slurm/uid_1000/job_7, /system.slice/slurmstepd.scope/job_7
	case stepd && len(below) > 0 && strings.HasPrefix(below[0], "step_"):
		return "slurm", ""
	case parent == "torque", strings.HasPrefix(parent, "pbs"), parent == "jobid" && under("pbs"):
		scheduler, id = "pbs", LeadingNumber(name) // /pbs_jobs.service/jobid/7.server, /torque/7.server
	case under("lsf") && strings.HasPrefix(name, "job."):
		scheduler, id = "lsf", LeadingNumber(name[len("job."):]) // /lsf/cluster/job.7.1234.1700000000
	case parent == "oar":
		scheduler, id = "oar", LeadingNumber(name[strings.LastIndexByte(name, '_')+1:]) // /oar/alice_7
	case under("oar.slice") && strings.Contains(name, "-j"):
		scheduler, id = "oar", LeadingNumber(name[strings.LastIndex(name, "-j")+2:]) // /oar.slice/oar-u1000.slice/oar-u1000-j7.slice
	}
	if id == "" {
		return "", ""
	}
	return scheduler, id
}

// LeadingNumber returns the digits that a job's id starts with.
func LeadingNumber(id string) string { return id[:len(id)-len(strings.TrimLeft(id, "0123456789"))] }

func (j *JobGroup) readPath(above []string) {
	for _, dir := range above {
		if node, ok := strings.CutPrefix(dir, "slurm_"); ok {
			j.Node = node
		} else if node, ok := strings.CutSuffix(dir, "_slurmstepd.scope"); ok {
			j.Node = node
		} else if text, ok := strings.CutPrefix(dir, "uid_"); ok {
			if uid, err := strconv.Atoi(text); err == nil {
				j.UID = &uid
			}
		}
	}
}

// Is reports whether the cgroup can be that of the job with this id.
func (j JobGroup) Is(scheduler, id string) bool {
	return j.Scheduler == scheduler && (j.ID == "" || j.ID == LeadingNumber(id))
}

// members is the hierarchy that is surest to hold all of the job's processes.
func (j JobGroup) members() place {
	for _, controller := range []int{freezer, memory, cpuset, cpuacct} {
		if p := j.places[controller]; p.mount != "" {
			return p
		}
	}
	return j.places[cpu]
}

// Key is the same for this cgroup in every namespace, and differs for every
// other that the machine has had. It fails once the cgroup is gone.
func (j JobGroup) Key() (string, bool) {
	var st syscall.Stat_t
	err := syscall.Stat(j.members().file(""), &st)
	return fmt.Sprintf("%d:%d", st.Dev, st.Ino), err == nil
}

// PIDs lists the job's processes.
func (j JobGroup) PIDs() []int {
	var pids []int
	for _, p := range j.members().downward() {
		text, _ := readText(p.file("cgroup.procs"))
		pids = append(pids, numbers(strings.Fields(text))...)
	}
	return pids
}
