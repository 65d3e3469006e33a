package gpu

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	smiProgram = "nvidia-smi"
	// smiLimit is how long nvidia-smi may be overdue before it is killed.
	smiLimit = time.Minute
	// smiSurveyEvery spaces the runs that list processes, which the loop cannot.
	smiSurveyEvery = 30 * time.Second
	smiMaxOutput   = 8 << 20
)

// Newer drivers still take the old name of the throttle field. One name that a
// driver does not know fails the whole query, so the fields from
// mig.mode.current on are dropped when it is refused.
const (
	smiFields = "index,count,uuid,name,pci.bus_id,utilization.gpu,utilization.memory,memory.used,memory.total," +
		"power.draw,power.limit,temperature.gpu,clocks.current.sm,clocks.current.memory"
	smiMoreFields = ",mig.mode.current,enforced.power.limit,clocks_throttle_reasons.active," +
		"ecc.errors.corrected.volatile.total,ecc.errors.uncorrected.volatile.total"
)

// smiSource reads one looping nvidia-smi, and runs it once more now and then
// for what the loop does not tell: processes and MIG slices.
type smiSource struct {
	program
	interval time.Duration
	plain    bool // this driver refuses smiMoreFields
	table    *smiTable

	once     program
	surveyed time.Time
	holders  map[string][]Process // by card
	slices   map[string][]Card    // by card
}

func (*smiSource) name() string { return smiProgram }

func (s *smiSource) read(ctx context.Context, q Query) ([]Card, error) {
	if !s.running() {
		if err := s.launch(); err != nil {
			return nil, err
		}
	}
	limit := time.NewTimer(smiLimit - time.Since(s.table.began))
	defer limit.Stop()
	if !isClosed(s.table.ready) {
		select {
		case <-s.table.ready:
		case <-s.gone:
		case <-limit.C:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	cards, age, said := s.table.latest(2*s.interval + 2*time.Second)
	switch {
	case isClosed(s.gone) && len(cards) == 0 && strings.Contains(said, "not a valid field") && !s.plain:
		s.killed, s.plain = true, true
		return s.read(ctx, q)
	case isClosed(s.gone):
		// One that ends on its own right after a round has still given a reading.
		if err := s.ended(said); len(cards) == 0 || s.status != nil {
			return nil, err
		}
	case age > smiLimit+s.interval, len(cards) == 0 && age >= smiLimit:
		s.close()
		return nil, errors.New("the driver does not answer")
	}
	if !q.Brief && time.Since(s.surveyed) >= min(smiSurveyEvery, 3*s.interval) {
		s.survey(ctx, cards)
	}
	var all []Card
	for _, card := range cards {
		card.Processes = s.holders[card.UUID]
		all = append(all, card)
		for _, slice := range s.slices[card.UUID] {
			all = append(all, card.Slice(slice))
		}
	}
	return all, nil
}

func (s *smiSource) launch() error {
	fields := smiFields
	if !s.plain {
		fields += smiMoreFields
	}
	table := newSMITable(fields)
	err := s.start([]string{"--query-gpu=" + fields, "--format=csv", "-lms", fmt.Sprint(max(s.interval.Milliseconds(), 100))}, table.add)
	s.table = table
	return err
}

func (s *smiSource) survey(ctx context.Context, cards []Card) {
	s.surveyed = time.Now()
	s.holders = parseSMIProcesses(s.output(ctx, "--query-compute-apps=gpu_uuid,pid,used_gpu_memory", "--format=csv"))
	if slices.ContainsFunc(cards, func(c Card) bool { return c.MIG }) {
		if listed := parseSMISlices(s.output(ctx, "-L"), s.output(ctx, "-q", "-x")); len(listed) > 0 {
			s.slices = listed
		}
	}
}

// output runs nvidia-smi once, and returns nothing if that fails.
func (s *smiSource) output(ctx context.Context, args ...string) []byte {
	s.once.path, s.once.env = s.path, s.env
	var out bytes.Buffer
	if ctx.Err() != nil || s.once.start(args, func(line []byte) {
		if out.Len() < smiMaxOutput {
			out.Write(line)
			out.WriteByte('\n')
		}
	}) != nil {
		return nil
	}
	defer s.once.close()
	select {
	case <-s.once.gone:
		return out.Bytes()
	case <-ctx.Done():
		return nil
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// smiTable keeps the latest row of each card.
type smiTable struct {
	began    time.Time
	ready    chan struct{} // closed once the first round is in
	setReady func()

	mu      sync.Mutex
	columns smiColumns
	rows    map[int]smiRow
	updated time.Time
	said    string
}

type smiRow struct {
	card Card
	at   time.Time
}

func newSMITable(fields string) *smiTable {
	t := &smiTable{began: time.Now(), ready: make(chan struct{}), rows: map[int]smiRow{}, columns: parseSMIHeader(fields)}
	t.updated = t.began
	t.setReady = sync.OnceFunc(func() { close(t.ready) })
	return t
}

func (t *smiTable) add(line []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	text := strings.TrimSpace(string(line))
	if header := parseSMIHeader(text); header.has("uuid") {
		t.columns = header
		return
	}
	if card, count, ok := t.columns.card(text); ok {
		if len(t.rows) == 0 {
			time.AfterFunc(300*time.Millisecond, t.setReady) // a lost card is counted but has no row
		}
		if old := t.rows[card.Index].card; card.UUID == "" {
			card.UUID, card.Model, card.BusID = old.UUID, old.Model, old.BusID
		}
		t.updated = time.Now()
		t.rows[card.Index] = smiRow{card, t.updated}
		if count > 0 && len(t.rows) >= count {
			t.setReady()
		}
		return
	}
	if text != "" {
		t.said = text
	}
	if busID, index, ok := parseSMILost(text); ok {
		t.lose(busID, index)
	}
}

func (t *smiTable) lose(busID string, index int) {
	card := Card{Vendor: NVIDIA, BusID: busID, Index: index}
	for _, row := range t.rows {
		if shortBusID(row.card.BusID) == shortBusID(busID) {
			card = row.card
		}
	}
	if card.Index < 0 {
		card.Index = len(t.rows) // cards come in order
	}
	t.updated = time.Now()
	t.rows[card.Index] = smiRow{card.Unread(Lost), t.updated}
}

// latest returns the cards, without figures older than maxAge, then the time
// since the last row and the last line that was no row.
func (t *smiTable) latest(maxAge time.Duration) ([]Card, time.Duration, string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var cards []Card
	for _, index := range slices.Sorted(maps.Keys(t.rows)) {
		row := t.rows[index]
		if time.Since(row.at) > maxAge && row.card.Problem == "" {
			row.card = row.card.Unread(Silent)
		}
		cards = append(cards, row.card)
	}
	return cards, time.Since(t.updated), t.said
}
