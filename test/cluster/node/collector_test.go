//go:build cluster

package node

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/collector"
	"github.com/jobgpumonitor/jgm/test/conform"
	"github.com/jobgpumonitor/jgm/test/lab"
	"github.com/jobgpumonitor/jgm/test/nvml"
	"github.com/jobgpumonitor/jgm/test/otlpsink"
	"github.com/jobgpumonitor/jgm/test/recorded"
)

// backend is where the nodes' collectors send.
type backend struct {
	*otlpsink.Sink
	t *testing.T
}

// samples returns those of one run that have a metric, from a host or, with "", from any.
func (b backend) samples(run, host, metric string) (found []pmetric.ResourceMetrics) {
	for _, request := range b.Metrics() {
		for _, sample := range request.ResourceMetrics().All() {
			labels := sample.Resource().Attributes().AsRaw()
			if labels[schema.Run.Name()] != run || host != "" && labels[schema.Host.Name()] != host {
				continue
			}
			for _, m := range sample.ScopeMetrics().At(0).Metrics().All() {
				if m.Name() == metric {
					found = append(found, sample)
				}
			}
		}
	}
	return found
}

// await waits for more samples, and returns the labels of the last.
func (b backend) await(more int, run, host, metric string) map[string]any {
	want := len(b.samples(run, host, metric)) + more
	lab.Until(b.t, fmt.Sprintf("%s of %s on %q", metric, run, host), func() (string, bool) {
		return "", len(b.samples(run, host, metric)) >= want
	})
	return b.samples(run, host, metric)[want-1].Resource().Attributes().AsRaw()
}

func TestANodesCollectorSamplesEveryJob(t *testing.T) {
	t.Parallel()
	// The collectors see the jobs of every lab on this machine, so these get numbers of their own.
	cluster := lab.PrivateSlurm(t, "FirstJobId=700000")
	driver := labDriver(t, cluster)
	driver.Update(func(m *nvml.Machine) { m.Cards[0].Utilization = 0 })
	site := cluster.Login(t, "root").Path("site")
	env := append(driver.Env(), "JGM_SITE_DIR="+site)
	alice, bob := login(t, cluster, "alice", env...), login(t, cluster, "bob", env...)
	sink := backend{otlpsink.Start(t), t}
	utilization, memory := schema.MetricGPUUtilization.Name, schema.MetricMemory.Name

	// One job is there before the collectors, and has no process of its user's on n2.
	wide := alice.Submit("sleep 600", "--job-name=wide", "--nodelist=n1,n2", "--gres=gpu:1", "--mem=100")
	alice.Wait(wide, "RUNNING")
	var collectors []*collector.Collector
	for _, name := range []string{"n1", "n2"} {
		c := collector.New(t, collector.Shipped(t, "node.yaml"), slices.Concat(env, cluster.Env, []string{"PATH=/usr/bin", "JGM_OTLP_ENDPOINT=" + sink.URL})...)
		collectors = append(collectors, c.Set("node::interval=1s", "node::name="+name).Start())
	}
	for _, name := range []string{"n1", "n2"} {
		assert.Subset(t, sink.await(1, "lab/"+wide+"/0", name, utilization), map[string]any{"user.name": "alice", "service.name": "wide", "jgm.job.id": wide})
	}

	plain := bob.Submit("./work", "--nodelist=n1", "--gres=gpu:2", "--mem=300")
	plainRun := "lab/" + plain + "/0"
	untilWorked(t, bob, 1)
	assert.Subset(t, sink.await(3, plainRun, "n1", utilization), map[string]any{"user.name": "bob"})

	// The collector stands back for a wrapper, and takes over when that has ended.
	wrapped := alice.Submit("jgm run -- ./work; sleep 600", "--nodelist=n1", "--gres=gpu:1", "--mem=300")
	wrappedRun := "lab/" + wrapped + "/0"
	lab.Until(t, "the wrapper's samples", func() (string, bool) {
		return "", len(recorded.Metrics(t, alice.Path("jgm"))[utilization]) > 0
	})
	untilWorked(t, alice, 1)
	count := func() []int {
		sink.await(3, plainRun, "n1", memory)
		return []int{len(sink.samples(wrappedRun, "", utilization)), len(sink.samples(wrappedRun, "", memory))}
	}
	assert.Equal(t, count(), count())
	alice.Write("gate", "")
	sink.await(2, wrappedRun, "n1", utilization)

	bob.Write("gate", "")
	bob.Wait(plain, "COMPLETED")
	t.Run("OAR, without cgroups", func(t *testing.T) {
		id := lab.OAR(t).Login(t, "alice").Submit("sleep 600")
		assert.Subset(t, backend{sink.Sink, t}.await(1, "oar/"+id+"/0", "", memory), map[string]any{"user.name": "alice"})
		assert.NoDirExists(t, filepath.Join(site, "oar"), "OAR's own processes are no job")
	})
	for _, c := range collectors {
		c.Stop()
	}

	s := show(t, bob, plain)
	require.Len(t, s.GPUs, 2)
	assert.InDelta(t, 0.5, *s.GPUs[0].UtilizationMean+*s.GPUs[1].UtilizationMean, 0.001, "cards 1 and 2")
	assert.InDelta(t, 1.4, *s.CPU.Seconds, 0.5)
	assert.InDelta(t, 72<<20, *s.Memory.PeakBytes, 12<<20)
	assert.EqualValues(t, 300<<20, *s.Memory.LimitBytes)
	s = show(t, alice, wide)
	require.NotEmpty(t, s.GPUs)
	assert.Zero(t, *s.GPUs[0].UtilizationMean, "an allocated card shows though it is idle")
	s = show(t, alice, wrapped)
	assert.Len(t, s.Commands, 1, "the user's files and the site's make one story")
	assert.InDelta(t, 1.5, *s.CPU.Seconds, 0.6, "the second of work is counted once")

	bobs := filepath.Join(site, "bob")
	conform.Dir(t, bobs)
	assert.Error(t, alice.Command("ls", bobs).Run(), "only bob reads his")
	assert.Error(t, bob.Command("touch", filepath.Join(bobs, "runs", "x")).Run(), "and he cannot write there")
	assert.NoDirExists(t, filepath.Join(bobs, "runs", "lab", wide))
}
