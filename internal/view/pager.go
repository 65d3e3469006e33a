package view

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Frame is one picture of a page. Its lines may be painted; users' text in
// them must have been through Safe.
type Frame struct {
	Header []string // stays at the top
	Lines  []string // scrolls
	// Keys, if any, name the Lines that can be selected; "" is one that cannot.
	// The selection follows its key from one frame to the next.
	Keys []string
}

// TextFrame returns a frame in which all of text scrolls.
func TextFrame(text string) Frame {
	return Frame{Lines: strings.Split(strings.TrimSuffix(text, "\n"), "\n")}
}

// Draw lays loaded data out for a screen. It is called again on a resize, even
// while the next Load runs.
type Draw func(Screen) Frame

// Page is a view that is refreshed.
type Page struct {
	Title    string
	Interval time.Duration // from the end of one Load to the next
	// Load fetches the data, and should return soon once ctx is done. No two
	// loads run at once. An error shows in the status line, with the new Draw or
	// else the last; a first load that gives no Draw ends Watch with its error.
	Load func(ctx context.Context) (Draw, error)
	// Open, if set, gives the page that Enter opens for a selected key.
	Open func(key string) Page
}

// Watch shows a page full screen until the reader quits, ctx is done or a
// signal asks jgm to end; none of these is an error. When out is not a
// terminal, it prints one frame after another.
func Watch(ctx context.Context, out io.Writer, page Page) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if !IsTerminal(out) || os.Getenv("TERM") == "dumb" {
		return printFrames(ctx, out, page)
	}
	t, err := openTerminal(out.(*os.File))
	if err != nil {
		return err
	}
	p := &pager{terminal: t, results: make(chan loadResult)}
	defer p.loading.Wait()
	defer stop() // before the wait, so that Ctrl-C ends a load that ignores ctx
	defer t.close()
	return p.run(ctx, page)
}

func printFrames(ctx context.Context, out io.Writer, page Page) error {
	for first := true; ; first = false {
		draw, err := page.Load(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if draw == nil && first {
			return err
		}
		if err != nil {
			_, _ = os.Stderr.WriteString("jgm: " + Safe(err.Error()) + "\n")
		}
		if draw != nil {
			frame := draw(Screen{})
			if _, err := io.WriteString(out, strings.Join(slices.Concat(frame.Header, frame.Lines), "\n")+"\n"); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(page.Interval):
		}
	}
}

type loadResult struct {
	pane *pane
	draw Draw
	err  error
}

// pager shows the last of a stack of panes.
type pager struct {
	terminal *terminal
	panes    []*pane
	results  chan loadResult
	loading  sync.WaitGroup
	busy     bool
	due      <-chan time.Time
}

var errQuit = errors.New("quit")

func (p *pager) run(ctx context.Context, page Page) error {
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	keys := p.terminal.keys(ctx)
	p.show(ctx, []*pane{{page: page}})

	var err error
	for err == nil {
		if len(keys) == 0 {
			if err := p.terminal.paint(p.front().lines(len(p.panes) > 1)); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-resized:
			p.resize()
		case <-p.due:
			p.load(ctx)
		case result := <-p.results:
			err = p.accept(ctx, result)
		case k, ok := <-keys:
			if !ok {
				return nil
			}
			err = p.press(ctx, k)
		}
	}
	if errors.Is(err, errQuit) || ctx.Err() != nil {
		return nil
	}
	return err
}

func (p *pager) front() *pane { return p.panes[len(p.panes)-1] }

func (p *pager) show(ctx context.Context, panes []*pane) {
	p.panes = panes
	p.resize()
	p.load(ctx)
}

func (p *pager) resize() {
	_, height := size(p.terminal.out)
	p.front().layout(Detect(p.terminal.out), height)
	p.terminal.shown = nil
}

func (p *pager) load(ctx context.Context) {
	if p.busy {
		return
	}
	p.busy, p.due = true, nil
	front := p.front()
	p.loading.Go(func() {
		draw, err := front.page.Load(ctx)
		select {
		case p.results <- loadResult{front, draw, err}:
		case <-ctx.Done():
		}
	})
}

func (p *pager) accept(ctx context.Context, result loadResult) error {
	p.busy = false
	result.pane.update(result.draw, result.err, time.Now())
	switch {
	case result.pane != p.front():
		p.load(ctx)
	case len(p.panes) == 1 && result.pane.draw == nil:
		return result.err
	default:
		p.due = time.After(result.pane.page.Interval)
	}
	return nil
}

func (p *pager) press(ctx context.Context, k key) error {
	switch front := p.front(); {
	case k == keyQuit, k == keyBack && len(p.panes) == 1:
		return errQuit
	case k == keyBack:
		p.show(ctx, p.panes[:len(p.panes)-1])
	case k == keyEnter && front.page.Open != nil && front.key(front.selected) != "":
		front.selectedByKey = true
		p.show(ctx, append(p.panes, &pane{page: front.page.Open(front.key(front.selected))}))
	case k == keyEnter:
		front.press(keyDown)
	case k == keyRefresh:
		p.show(ctx, p.panes)
	case k == keySuspend:
		defer p.resize()
		return p.terminal.suspend()
	default:
		front.press(k)
	}
	return nil
}
