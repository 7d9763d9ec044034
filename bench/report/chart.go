package report

import (
	"fmt"
	"html"
	"strings"
)

const (
	chartWidth = 760
	margin     = 20
	barsLeft   = 170
	barsWidth  = 440
	rowHeight  = 22
)

var colours = []string{"#2f6fde", "#e0603c", "#8a97a8"}

// Chart is groups of stacked bars. Each group has its own scale, so every bar carries its figure.
type Chart struct {
	Title  string
	Parts  []string // the legend: at most three
	Groups []Group
}

// Group is bars to compare with each other.
type Group struct {
	Title string
	Bars  []Bar
}

// Bar has one value for each of the chart's parts. The first bar of a group is in bold.
type Bar struct {
	Label, Figure string
	Values        []float64
}

// SVG draws the chart on white, so that it reads on a dark page too.
func (c Chart) SVG() []byte {
	var d drawing
	d.text(margin, 32, `font-size="16" font-weight="600"`, c.Title)
	for i, part := range c.Parts {
		x := float64(margin + 90*i)
		d.bar(x, 56, 14, colours[i])
		d.text(x+20, 56, "", part)
	}
	y := 60
	for _, group := range c.Groups {
		y = d.group(group, y+rowHeight+10)
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img"`+
		` font-family="system-ui, sans-serif" font-size="13" fill="#1f2933">`+"\n<title>%s</title>\n"+
		`<rect width="100%%" height="100%%" rx="8" fill="#fff"/>`+"\n%s</svg>\n",
		chartWidth, y+margin, html.EscapeString(c.Title), d.String())
}

type drawing struct{ strings.Builder }

// group draws from the baseline y down, and returns its last baseline.
func (d *drawing) group(group Group, y int) int {
	d.text(margin, y, `font-weight="600"`, group.Title)
	longest := 0.0
	for _, bar := range group.Bars {
		sum := 0.0
		for _, value := range bar.Values {
			sum += value
		}
		longest = max(longest, sum)
	}
	style := `font-weight="600"`
	for _, bar := range group.Bars {
		y += rowHeight
		x := float64(barsLeft)
		d.text(x-10, y, `text-anchor="end" `+style, bar.Label)
		for i, value := range bar.Values {
			if value > 0 {
				width := value / longest * barsWidth
				d.bar(x, y, width, colours[i])
				x += width
			}
		}
		d.text(x+8, y, style, bar.Figure)
		style = `fill="#52606d"`
	}
	return y
}

func (d *drawing) text(x float64, baseline int, style, text string) {
	fmt.Fprintf(d, `<text x="%.1f" y="%d" %s>%s</text>`+"\n", x, baseline, style, html.EscapeString(text))
}

func (d *drawing) bar(x float64, baseline int, width float64, colour string) {
	fmt.Fprintf(d, `<rect x="%.1f" y="%d" width="%.1f" height="15" fill="%s"/>`+"\n", x, baseline-12, width, colour)
}
