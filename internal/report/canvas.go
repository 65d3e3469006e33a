package report

import (
	"image"
	"io"

	"github.com/go-analyze/charts/chartdraw"
	"github.com/go-analyze/charts/chartdraw/drawing"

	"github.com/jobgpumonitor/jgm/internal/view"
)

// A panel's size in the page. Renderers place points on whole pixels, so all is
// drawn at twice that.
const (
	panelWidth  = 560
	panelHeight = 220
	zoom        = 2
)

func rgb(hex uint32) drawing.Color {
	return drawing.Color{R: uint8(hex >> 16), G: uint8(hex >> 8), B: uint8(hex), A: 255}
}

var (
	ink, muted, faint = rgb(0x1f2933), rgb(0x66727f), rgb(0xe4e8ed)
	danger            = rgb(0xc62828)
	// No red, which is for limits and alerts.
	palette = [...]uint32{0x2563c9, 0xe08a00, 0x0f9d76, 0x9552c9, 0x22a7d3, 0xd1609f, 0x7d8f1f, 0x8a5a3b}
)

func seriesColor(i int) drawing.Color { return rgb(palette[i%len(palette)]) }

// panel is one picture of the report.
type panel interface {
	caption() string
	height() int
	draw(canvas)
}

// canvas is a chartdraw renderer with the report's look. Its coordinates are in
// pixels of the zoomed picture; sizes are in those of the page.
type canvas struct{ chartdraw.Renderer }

func newCanvas(renderer chartdraw.RendererProvider, width, height int) canvas {
	c := canvas{renderer(width*zoom, height*zoom)}
	c.SetDPI(72) // a point is a pixel
	c.fill(chartdraw.Box{Right: width * zoom, Bottom: height * zoom}, drawing.ColorWhite)
	return c
}

func (c canvas) image() (image.Image, error) {
	var w chartdraw.ImageWriter
	if err := c.Save(&w); err != nil {
		return nil, err
	}
	return w.Image()
}

func writeSVG(w io.Writer, p panel) error {
	c := newCanvas(chartdraw.SVG, panelWidth, p.height())
	p.draw(c)
	return c.Save(w)
}

func imageOf(p panel) (image.Image, error) {
	c := newCanvas(chartdraw.PNG, panelWidth, p.height())
	p.draw(c)
	return c.image()
}

func font(size float64, color drawing.Color) chartdraw.Style {
	return chartdraw.Style{FontStyle: chartdraw.FontStyle{Font: chartdraw.GetDefaultFont(), FontSize: size * zoom, FontColor: color}}
}

func stroke(width float64, color drawing.Color, dashes ...float64) chartdraw.Style {
	return chartdraw.Style{StrokeWidth: width * zoom, StrokeColor: color, StrokeDashArray: dashes}
}

func (c canvas) fill(box chartdraw.Box, color drawing.Color) {
	chartdraw.Draw.Box(c, box, chartdraw.Style{FillColor: color})
}

func (c canvas) rule(x0, y0, x1, y1 int, style chartdraw.Style) {
	style.WriteDrawingOptionsToRenderer(c)
	c.MoveTo(x0, y0)
	c.LineTo(x1, y1)
	c.Stroke()
	c.ResetStyle()
}

func (c canvas) width(text string, style chartdraw.Style) int {
	return chartdraw.Draw.MeasureText(c, text, style).Width()
}

// fit returns text, made safe and cut to room.
func (c canvas) fit(text string, room int, style chartdraw.Style) string {
	const longest = 240
	text = view.Truncate(view.Safe(text), longest)
	for width := c.width(text, style); width > room && text != ""; width = c.width(text, style) {
		text = view.Truncate(text, min(view.Width(text)*room/width, view.Width(text)-1))
	}
	return text
}

// text writes from x on, within room, and returns where the text ends.
func (c canvas) text(text string, x, baseline, room int, style chartdraw.Style) int {
	text = c.fit(text, room, style)
	chartdraw.Draw.Text(c, text, x, baseline, style)
	return x + c.width(text, style)
}

// textBefore writes text so that it ends at x.
func (c canvas) textBefore(text string, x, baseline, room int, style chartdraw.Style) {
	text = c.fit(text, room, style)
	chartdraw.Draw.Text(c, text, x-c.width(text, style), baseline, style)
}

// title writes a panel's heading and returns where it ends.
func (c canvas) title(text string) int {
	return c.text(text, 12*zoom, 19*zoom, (panelWidth-24)*zoom, font(13, ink))
}
