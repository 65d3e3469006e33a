package pool

import (
	"crypto/rand"
	"fmt"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func card(freeCompute, freeMemory float64) Card {
	return Card{UUID: "GPU-" + rand.Text(), FreeCompute: &freeCompute, FreeMemory: &freeMemory}
}

func TestACardIsAvailableAtBothThresholds(t *testing.T) {
	held := func(loading bool) Card {
		c := card(100, 100)
		c.Holders = []Holder{{Loading: loading}}
		return c
	}
	for i, row := range []struct {
		card Card
		want string
	}{
		{card(95, 90), ""}, {card(94, 100), ReasonBusy}, {card(100, 89.9), ReasonBusy},
		{Card{FreeMemory: new(100.0)}, ReasonUnmeasured}, {Card{Error: "lost"}, ReasonLost},
		{held(true), ReasonLoading}, {held(false), ""},
	} {
		row.card.judge(Thresholds{95, 90})
		require.Equal(t, row.want, row.card.Reason, i)
		require.Equal(t, row.want == "", row.card.Available, i)
	}
}

func TestAJobLoadsUntilTheReadingsShowIt(t *testing.T) {
	empty := card(100, 99)
	require.True(t, stillLoading(empty, card(20, 60), time.Second), "it may still grow")
	require.True(t, stillLoading(empty, card(100, 98), time.Hour), "only a CUDA context so far")
	require.True(t, stillLoading(card(70, 70), card(70, 70), time.Hour), "that is another job's load")
	require.True(t, stillLoading(Card{}, card(0, 0), time.Hour), "the holder did not answer")
	require.False(t, stillLoading(empty, card(100, 60), loadTime))
	require.False(t, stillLoading(empty, card(60, 98), loadTime))
}

func TestThePlanTakesTheEmptiestCardFirst(t *testing.T) {
	s := Draft(t.TempDir(), Order{Jobs: []Job{{Command: "a", Times: 2}, {Command: "b", Env: "own", Times: 2}}})
	nodes := []NodeStatus{
		{Node: Node{"x", "env-x"}, Cards: []Card{card(60, 60), card(10, 100), card(100, 100)}},
		{Node: Node{"y", ""}, Cards: []Card{card(90, 90), card(100, 99)}},
	}
	nodes[0].Cards[2].Holders = []Holder{{Job: s.ID + "_9"}}
	for _, node := range nodes {
		for i := range node.Cards {
			node.Cards[i].Index = i
			node.Cards[i].judge(Thresholds{50, 50})
		}
	}
	nodes = append(nodes, NodeStatus{Node: Node{Name: "alias-of-y"}, Cards: nodes[1].Cards})
	var got []string
	for _, a := range s.Plan(nodes) {
		got = append(got, fmt.Sprintf("%s %s/%d %s", a.Job.Command, a.Node, a.place.card.Index, a.Job.Env))
	}
	require.Equal(t, []string{"a y/1 ", "a y/0 ", "b x/0 own", "b /0 own"}, got)
}

func TestOneOfManyRivalsGetsTheCard(t *testing.T) {
	for range 30 {
		c, holds := card(100, 100), make(chan *hold, 8)
		var rivals sync.WaitGroup
		for i := range cap(holds) {
			rivals.Go(func() {
				if h, err := holdCard(fmt.Sprint(i), c); err == nil {
					holds <- h
				}
			})
		}
		rivals.Wait()
		require.Len(t, holds, 1)
		(<-holds).release()
		require.Equal(t, make([]*Holder, slots), holders(c, -1))
	}
}

func TestAHolderThatSaysNothingKeepsItsCard(t *testing.T) {
	t.Parallel()
	c := card(100, 100)
	stopped, err := net.ListenUnix("unix", slotAddress(c.UUID, 3))
	require.NoError(t, err)
	defer stopped.Close()
	_, err = holdCard("job", c)
	require.ErrorIs(t, err, errTaken)
}

func TestHowAJobIsRun(t *testing.T) {
	for command, want := range map[string][]string{
		"python  train.py":   {"python", "train.py", "$x"},
		"bash run.sh --n=1":  {"bash", "run.sh", "--n=1", "$x"},
		"N=1 ./train":        {"bash", "-c", `N=1 ./train "$@"`, "bash", "$x"},
		"make && ~/bin/test": {"bash", "-c", `make && ~/bin/test "$@"`, "bash", "$x"},
	} {
		require.Equal(t, want, Job{Command: command, Args: []string{"$x"}}.argv())
	}
	for path, want := range map[string]string{
		"": "/h", "~": "/h", "~/a b/": "/h/a b", "a": "/h/a", "$HOME/a": "/h/a", "../o": "/o", "/data": "/data", "~a": "/h/~a",
	} {
		require.Equal(t, want, Job{RelativePath: path}.dir("/h"))
	}
	require.Equal(t, "train.py", Job{Command: "python -u", Args: []string{"src/train.py"}}.name())
	require.Equal(t, "sweep", Job{Command: "TOKEN=x.py ./sweep"}.name())
}
