//go:build cluster

// Package wrapper proves on the labs that a job under jgm run is the same job.
package wrapper

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/build"
	"github.com/jobgpumonitor/jgm/test/conform"
	"github.com/jobgpumonitor/jgm/test/lab"
	"github.com/jobgpumonitor/jgm/test/recorded"
)

// logger notes the signals that it gets. A repeat of TERM has two seconds to show.
const logger = `#!/usr/bin/perl
sub note { open my $f, '>>', $ARGV[0]; print $f "$_[0]\n"; close $f }
$SIG{USR1} = \&note;
$SIG{TERM} = sub { note 'TERM'; $end ||= time + 3 };
note 'ready';
select undef, undef, undef, 0.05 until $end && time >= $end;
`

func login(t *testing.T, cluster *lab.Cluster) *lab.Login {
	alice := cluster.Login(t, "alice")
	alice.Install(build.Jgm(t))
	alice.Write("logger", logger)
	return alice
}

func await(t *testing.T, path, part string) (text string) {
	lab.Until(t, part+" in "+path, func() (string, bool) {
		data, _ := os.ReadFile(path)
		text = string(data)
		return text, strings.Contains(text, part)
	})
	return text
}

func awaitEnd(t *testing.T, l *lab.Login) (end recorded.Event) {
	lab.Until(t, "the command's end", func() (string, bool) {
		ends := recorded.Events(t, l.Path("jgm"), schema.EventCommandEnd)
		if len(ends) > 0 {
			end = ends[0]
		}
		return "", len(ends) > 0
	})
	return end
}

func TestSlurmSignalsArriveOnce(t *testing.T) {
	t.Parallel()
	for tracking, cluster := range map[string]func(*testing.T) *lab.Cluster{
		"cgroup":    func(t *testing.T) *lab.Cluster { return lab.Slurm(t) },
		"linuxproc": func(t *testing.T) *lab.Cluster { return lab.PrivateSlurm(t, "ProctrackType=proctrack/linuxproc") },
	} {
		t.Run(tracking, func(t *testing.T) {
			t.Parallel()
			cluster := cluster(t)
			for launch, warn := range map[string][]string{"exec": {"--signal=USR1", "--batch"}, "exec srun": {"--signal=USR1"}} {
				alice := login(t, cluster)
				id := alice.Submit(launch+" jgm run -- ./logger got", "--mem=100")
				await(t, alice.Path("got"), "ready")
				alice.Run("scancel", append(warn, id)...)
				await(t, alice.Path("got"), "USR1")
				if launch == "exec srun" {
					id += ".0" // a cancelled srun kills its step outright
					alice.Run("scancel", "--signal=TERM", id)
				} else {
					alice.Run("scancel", id)
				}
				require.EqualValues(t, 0, awaitEnd(t, alice).Attr(schema.ExitCode), launch)
				require.Equal(t, "ready\nUSR1\nTERM\n", await(t, alice.Path("got"), "TERM"), launch)
			}
		})
	}
}

func TestASlurmJobKnowsWhoItIs(t *testing.T) {
	t.Parallel()
	alice := login(t, lab.Slurm(t))
	// PMI talks over a descriptor that the task inherits.
	id := alice.Submit(`srun --mpi=pmi2 jgm run -- bash -c 'echo "cmd=init pmi_version=1 pmi_subversion=1" >&$PMI_FD; read -r -u $PMI_FD said; echo "$said"; exit 3'`,
		"--nodes=2", "--ntasks=2", "--mem=100", "--time=10", "--job-name=pair", "--output=out")
	alice.Wait(id, "FAILED")
	require.Equal(t, 2, strings.Count(await(t, alice.Path("out"), "cmd="), "cmd=response_to_init"))

	conform.Dir(t, alice.Path("jgm"))
	ranks := map[any]any{}
	for _, start := range recorded.Events(t, alice.Path("jgm"), schema.EventCommandStart) {
		resource := start.Resource.AsRaw()
		require.Subset(t, resource, map[string]any{"jgm.job.id": id, "jgm.scheduler": "slurm", "service.name": "pair", "user.name": "alice"})
		ranks[resource["jgm.rank"]] = resource["host.name"]
	}
	require.Equal(t, map[any]any{int64(0): "n1", int64(1): "n2"}, ranks)
}

func TestAnOARJobKnowsWhoItIsAndLeavesItsLastWords(t *testing.T) {
	t.Parallel()
	alice := login(t, lab.OAR(t))
	id := alice.Submit(`jgm run -- bash -c 'echo last words; sleep 600'`, "-l", "nodes=1,walltime=0:10:00")
	lab.Until(t, "the console", func() (string, bool) {
		return "", slices.Contains(recorded.Bodies(t, alice.Path("jgm"), schema.EventConsole), "last words")
	})
	alice.Run("oardel", id)
	alice.Wait(id)

	conform.Dir(t, alice.Path("jgm"))
	require.Contains(t, recorded.Bodies(t, alice.Path("jgm"), schema.EventConsole), "last words")
	start := recorded.Events(t, alice.Path("jgm"), schema.EventCommandStart)[0]
	require.Subset(t, start.Resource.AsRaw(), map[string]any{"jgm.job.id": id, "jgm.scheduler": "oar", "user.name": "alice"})
	require.WithinDuration(t, start.Timestamp().AsTime().Add(10*time.Minute), time.Unix(0, start.Attr(schema.JobDeadline).(int64)), 2*time.Minute)
}
