package report

import (
	"fmt"
	"image"
	"image/draw"
	"image/png"
	"io"
	"slices"

	"github.com/go-analyze/charts/chartdraw"
)

// sheet is a part of a PNG: a heading, and panels in two columns.
type sheet struct {
	title, subtitle string
	panels          []panel
}

const headingHeight = 62

func rowHeight(row []panel) int { return max(row[0].height(), row[len(row)-1].height()) }

func (s sheet) heading() (image.Image, error) {
	const left, room = 12 * zoom, (2*panelWidth - 24) * zoom
	c := newCanvas(chartdraw.PNG, 2*panelWidth, headingHeight)
	c.text(s.title, left, 28*zoom, room, font(18, ink))
	c.text(s.subtitle, left, 48*zoom, room, font(12, muted))
	return c.image()
}

func writePNG(w io.Writer, sheets []sheet) error {
	height := 0
	for _, s := range sheets {
		height += headingHeight
		for row := range slices.Chunk(s.panels, 2) {
			height += rowHeight(row)
		}
	}
	picture := image.NewRGBA(image.Rect(0, 0, 2*panelWidth*zoom, height*zoom))
	draw.Draw(picture, picture.Rect, image.White, image.Point{}, draw.Src)
	paste := func(part image.Image, x, y int) {
		draw.Draw(picture, part.Bounds().Add(image.Pt(x*zoom, y*zoom)), part, image.Point{}, draw.Src)
	}
	top := 0
	for _, s := range sheets {
		heading, err := s.heading()
		if err != nil {
			return err
		}
		paste(heading, 0, top)
		top += headingHeight
		for row := range slices.Chunk(s.panels, 2) {
			for column, p := range row {
				part, err := imageOf(p)
				if err != nil {
					return err
				}
				paste(part, column*panelWidth, top)
			}
			top += rowHeight(row)
		}
	}
	return (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(w, picture)
}

// maxAttempts is how many of a requeued job's runs its PNG shows, the latest.
const maxAttempts = 4

func jobSheets(attempts []Run) []sheet {
	var sheets []sheet
	for _, r := range attempts[max(len(attempts)-maxAttempts, 0):] {
		s := sheet{"Job " + runName(r.Summary) + " · " + r.Name, headline(r.Summary), runPanels(r.Summary)}
		if len(s.panels) == 0 {
			s.subtitle += " " + nothingMeasured
		}
		sheets = append(sheets, s)
	}
	return sheets
}

func overviewSheet(runs []Run) sheet {
	shown := overview(runs)
	s := sheet{"Runs compared", "Times count from each run's start.", overviewPanels(shown)}
	if len(s.panels) == 0 {
		s.subtitle = nothingMeasured
	} else if len(shown) < len(runs) {
		s.subtitle += fmt.Sprintf(" Shown are %d of the report's %d runs.", len(shown), len(runs))
	}
	return s
}
