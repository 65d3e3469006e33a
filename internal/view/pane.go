package view

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// pane is a page and the reader's place in it.
type pane struct {
	page          Page
	draw          Draw
	frame         Frame
	loaded        time.Time
	err           error
	screen        Screen
	height        int
	top, left     int
	selected      int // a line of the frame
	selectedByKey bool
}

func (p *pane) update(draw Draw, err error, now time.Time) {
	if p.err = err; draw != nil {
		p.draw, p.loaded = draw, now
	}
	p.layout(p.screen, p.height)
}

// layout draws the frame anew. A selection that the reader made follows its
// row; the scroll position stays, even while the frame is too short for it.
func (p *pane) layout(screen Screen, height int) {
	p.screen, p.height = screen, height
	if p.draw == nil {
		return
	}
	was, wasVisible := p.key(p.selected), p.selected >= p.first() && p.selected < p.first()+p.rows()
	p.frame = p.draw(screen)
	if i := slices.Index(p.frame.Keys, was); i >= 0 && was != "" && p.selectedByKey {
		p.selected = i
	}
	if p.selectNear(p.selected, 1); wasVisible {
		p.reveal()
	}
}

func (p *pane) key(line int) string {
	if line < 0 || line >= min(len(p.frame.Keys), len(p.frame.Lines)) {
		return ""
	}
	return p.frame.Keys[line]
}

func (p *pane) header() []string {
	return p.frame.Header[:min(len(p.frame.Header), max(p.height-2, 0))]
}

// rows returns how many of the frame's lines fit between header and status line.
func (p *pane) rows() int { return max(p.height-1-len(p.header()), 1) }

func (p *pane) first() int { return max(min(p.top, len(p.frame.Lines)-p.rows()), 0) }

func (p *pane) visible() []string {
	return p.frame.Lines[p.first():min(p.first()+p.rows(), len(p.frame.Lines))]
}

// selectNear selects the nearest line with a key, looking in one direction first.
func (p *pane) selectNear(line, direction int) {
	line = max(min(line, len(p.frame.Keys)-1), 0)
	for _, step := range []int{direction, -direction} {
		for i := line; i >= 0 && i < len(p.frame.Keys); i += step {
			if p.key(i) != "" {
				p.selected = i
				return
			}
		}
	}
}

func (p *pane) reveal() {
	if p.key(p.selected) != "" {
		p.top = min(max(p.first(), p.selected-p.rows()+1), p.selected)
	}
}

func (p *pane) move(lines int) {
	was := p.selected
	if p.key(was) != "" {
		p.selectedByKey = true
		p.selectNear(was+lines, min(max(lines, -1), 1))
	}
	if p.selected != was && lines >= -1 && lines <= 1 {
		p.reveal()
		return
	}
	p.top = p.first() + lines
	if p.top = p.first(); p.selected != was {
		p.reveal()
	}
}

func (p *pane) press(k key) {
	const wheelLines, sideways = 3, 16
	switch k {
	case keyUp:
		p.move(-1)
	case keyDown:
		p.move(1)
	case keyWheelUp:
		p.move(-wheelLines)
	case keyWheelDown:
		p.move(wheelLines)
	case keyPageUp:
		p.move(-p.rows())
	case keyPageDown:
		p.move(p.rows())
	case keyHome:
		p.move(-len(p.frame.Lines) - 1)
		p.left = 0
	case keyEnd:
		p.move(len(p.frame.Lines) + 1)
	case keyLeft:
		p.left = max(p.left-sideways, 0)
	case keyRight:
		if slices.ContainsFunc(p.visible(), func(line string) bool { return Width(line) > p.left+p.screen.Width }) {
			p.left += sideways
		}
	}
}

// lines returns exactly what the terminal shows, top to bottom.
func (p *pane) lines(nested bool) []string {
	var lines []string
	for _, line := range p.header() {
		lines = append(lines, p.screen.Fit(skip(line, p.left)))
	}
	for i, line := range p.visible() {
		line = p.screen.Fit(skip(line, p.left))
		if p.first()+i == p.selected && p.key(p.selected) != "" {
			line = p.invert(Safe(line))
		}
		lines = append(lines, line)
	}
	for len(lines) < p.height-1 {
		lines = append(lines, "")
	}
	return append(lines[:p.height-1], p.invert(p.status(nested)))
}

// Reverse video is no colour, so it marks the selection under NO_COLOR too.
func (p *pane) invert(line string) string {
	return "\x1b[7m" + Pad(p.screen.Fit(line), p.screen.Width) + reset
}

func (p *pane) status(nested bool) string {
	left := p.page.Title
	if p.err != nil {
		left = "! " + p.err.Error()
	}
	right := []string{"loading…"}
	if !p.loaded.IsZero() {
		right = []string{p.loaded.Format(time.TimeOnly)}
	}
	if n := len(p.frame.Lines); n > p.rows() {
		right = append(right, fmt.Sprintf("↑↓ %d-%d/%d", p.first()+1, p.first()+p.rows(), n))
	}
	if p.page.Open != nil && p.key(p.selected) != "" {
		right = append(right, "Enter opens")
	}
	if nested {
		right = append(right, "q back ")
	} else {
		right = append(right, "q quits ")
	}
	hints := "  " + strings.Join(right, "  ")
	room := max(p.screen.Width-Width(hints), p.screen.Width/2)
	return Pad(Truncate(" "+Safe(left), room), room) + hints
}
