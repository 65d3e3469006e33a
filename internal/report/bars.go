package report

import (
	"github.com/go-analyze/charts/chartdraw"
	"github.com/go-analyze/charts/chartdraw/drawing"
)

// bars is a panel that compares shares, from 0 to 1.
type bars struct {
	title string
	rows  []bar
}

type bar struct {
	name, figure string
	share        float64
	color        drawing.Color
}

func (b *bars) caption() string { return b.title }

const barsTop, barPitch = 32, 24

func (b *bars) height() int { return barsTop + len(b.rows)*barPitch + 10 }

func (b *bars) draw(c canvas) {
	const left, right, top, pitch = 170 * zoom, (panelWidth - 120) * zoom, barsTop * zoom, barPitch * zoom
	c.title(b.title)
	for i, row := range b.rows {
		middle := top + i*pitch + pitch/2
		track := chartdraw.Box{Left: left, Right: right, Top: middle - pitch/3, Bottom: middle + pitch/3}
		c.fill(track, faint)
		track.Right = left + int(min(max(row.share, 0), 1)*(right-left))
		c.fill(track, row.color)
		c.textBefore(row.name, left-8*zoom, middle+4*zoom, left-20*zoom, font(11, ink))
		c.text(row.figure, right+8*zoom, middle+4*zoom, 108*zoom, font(11, muted))
	}
}
