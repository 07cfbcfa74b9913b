package main

import (
	"fmt"
	"html"
	"math"
	"strings"

	"github.com/varve-io/varve/bench/internal/markdown"
)

const (
	// The chart has no background, and these can be read on white and on black.
	textColour, lineColour = "#768390", "#2f81f7"

	chartWidth, plotLeft, plotRight = 760, 60, 740
	titleHeight, panelHeight        = 30, 100
	// A plot's top and bottom are from the top of its panel.
	plotTop, plotBottom = 26, 90
	axisHeight          = 40
)

// chart is an SVG with a panel for each series, over one axis of time. Every panel starts at zero.
func (l timeline) chart(title string) []byte {
	names := []string{messageRate}
	for _, s := range flatSeries {
		names = append(names, s.name)
	}
	bottom := titleHeight + len(names)*panelHeight
	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="sans-serif" font-size="12" fill="%s">
<title>%s</title>
<text x="%d" y="20" font-size="15" font-weight="bold">%[4]s</text>
`, chartWidth, bottom+axisHeight, textColour, html.EscapeString(title), plotLeft)
	for i, name := range names {
		svg = l.appendPanel(svg, name, titleHeight+i*panelHeight)
	}

	unit, secondsEach := "seconds", 1.0
	if l.length() > 180 {
		unit, secondsEach = "minutes", 60
	}
	for tick, step := 0.0, roundUp(l.length()/secondsEach/10); tick*secondsEach <= l.length(); tick += step {
		svg = fmt.Appendf(svg, `<text x="%.1f" y="%d" text-anchor="middle">%.4g</text>`+"\n", l.x(tick*secondsEach), bottom+8, tick)
	}
	return fmt.Appendf(svg, `<text x="%d" y="%d" text-anchor="middle">%s; the shaded windows are compared</text>`+"\n</svg>\n", (plotLeft+plotRight)/2, bottom+28, unit)
}

func (l timeline) x(seconds float64) float64 {
	return plotLeft + (plotRight-plotLeft)*seconds/l.length()
}

func (l timeline) appendPanel(svg []byte, name string, top int) []byte {
	highest := 1.0
	for _, value := range l.series[name] {
		if value > highest {
			highest = value
		}
	}
	highest = roundUp(highest)
	y := func(value float64) float64 { return float64(top+plotBottom) - (plotBottom-plotTop)*value/highest }

	svg = fmt.Appendf(svg, `<text x="%d" y="%d" font-weight="bold">%s</text>`+"\n", plotLeft, top+plotTop-8, html.EscapeString(name))
	for _, w := range []window{earlyWindow, lateWindow} {
		from, until := l.x(w.from*l.length()), l.x(w.until*l.length())
		svg = fmt.Appendf(svg, `<rect x="%.1f" y="%d" width="%.1f" height="%d" opacity="0.12"/>`+"\n", from, top+plotTop, until-from, plotBottom-plotTop)
	}
	for _, level := range []float64{0, highest} {
		label := "0"
		if level > 0 {
			label = markdown.Number(level)
		}
		svg = fmt.Appendf(svg, `<path d="M%d %.1fH%d" stroke="%s" opacity="0.4"/><text x="%d" y="%.1f" text-anchor="end">%s</text>`+"\n",
			plotLeft, y(level), plotRight, textColour, plotLeft-6, y(level)+4, label)
	}
	var points []string
	for i, value := range l.series[name] {
		if !math.IsNaN(value) {
			points = append(points, fmt.Sprintf("%.1f,%.1f", l.x(l.seconds[i]), y(value)))
		}
	}
	return fmt.Appendf(svg, `<polyline points="%s" fill="none" stroke="%s" stroke-width="1.5" stroke-linejoin="round"/>`+"\n", strings.Join(points, " "), lineColour)
}

// roundUp gives the next of 1, 2, 5, 10, 20 and so on.
func roundUp(value float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(value)))
	for _, step := range []float64{1, 2, 5} {
		if step*power >= value {
			return step * power
		}
	}
	return 10 * power
}
