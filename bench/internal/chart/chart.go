// Package chart draws bar charts as SVG. They have no background, and their colours read on light and dark pages alike.
package chart

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"

	"github.com/varve-io/varve/bench/internal/markdown"
)

const (
	inkColour, ourColour, theirColour = "#737d88", "#2f81f7", "#929ba5"

	columns                          = 2
	labelWidth, barWidth, valueWidth = 160, 220, 60
	panelWidth                       = labelWidth + barWidth + valueWidth
	titleHeight, rowHeight, panelGap = 36, 19, 14
	barHeight, margin                = 13, 6
)

// Chart is panels in two columns, filled row by row.
type Chart struct {
	Title  string
	panels []Panel
}

// Panel is bars on a scale of their own, which starts at zero.
type Panel struct {
	Title string
	bars  []Bar
}

// Bar stands out if it is Ours.
type Bar struct {
	Label string
	Value float64
	Ours  bool
}

// Add leaves out a bar whose value is unknown.
func (p *Panel) Add(b Bar) {
	if !math.IsNaN(b.Value) {
		p.bars = append(p.bars, b)
	}
}

// Add leaves out a panel without bars.
func (c *Chart) Add(p Panel) {
	if len(p.bars) > 0 {
		c.panels = append(c.panels, p)
	}
}

// SVG is empty for a chart without panels.
func (c Chart) SVG() string {
	if len(c.panels) == 0 {
		return ""
	}
	var body strings.Builder
	top := titleHeight
	for row := range slices.Chunk(c.panels, columns) {
		mostBars := 0
		for column, p := range row {
			p.draw(&body, column*panelWidth, top)
			mostBars = max(mostBars, len(p.bars))
		}
		top += (1+mostBars)*rowHeight + panelGap
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img" `+
		`font-family="Helvetica, Arial, sans-serif" font-size="12" fill="%[3]s">
<title>%[4]s</title>
<text x="%[5]d" y="20" font-size="15" font-weight="bold">%[4]s</text>
%[6]s</svg>
`, columns*panelWidth, top, inkColour, html.EscapeString(c.Title), margin, body.String())
}

func (p Panel) draw(out *strings.Builder, left, top int) {
	const baseline = barHeight - 2
	fmt.Fprintf(out, `<text x="%d" y="%d" font-weight="bold">%s</text>`+"\n", left+margin, top+baseline, html.EscapeString(p.Title))
	longest := math.SmallestNonzeroFloat64
	for _, b := range p.bars {
		longest = max(longest, b.Value)
	}
	start := left + labelWidth
	for i, b := range p.bars {
		y, length, colour := top+(1+i)*rowHeight, max(1, int(math.Round(b.Value/longest*barWidth))), theirColour
		if b.Ours {
			colour = ourColour
		}
		fmt.Fprintf(out, `<text x="%d" y="%d" text-anchor="end">%s</text>`, start-margin, y+baseline, html.EscapeString(b.Label))
		fmt.Fprintf(out, `<rect x="%d" y="%d" width="%d" height="%d" fill="%s"/>`, start, y, length, barHeight, colour)
		fmt.Fprintf(out, `<text x="%d" y="%d">%s</text>`+"\n", start+length+margin, y+baseline, markdown.Number(b.Value))
	}
}
