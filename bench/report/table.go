// Package report prints the benchmark's tables and draws its chart.
package report

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf8"
)

// Table is rows of text under a header.
type Table struct {
	Header []string
	Labels int // how many of the first columns hold words; the rest hold figures, and align right
	Rows   [][]string
}

// Add appends a row.
func (t *Table) Add(cells ...string) { t.Rows = append(t.Rows, cells) }

// Render lays the table out for a terminal, or as Markdown.
func (t *Table) Render(markdown bool) string {
	rows := append([][]string{t.Header, nil}, t.Rows...)
	widths := make([]int, len(t.Header))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], 3, utf8.RuneCountInString(cell))
		}
	}
	for i, width := range widths {
		rule := strings.Repeat("-", width)
		if markdown && i >= t.Labels {
			rule = rule[1:] + ":"
		}
		rows[1] = append(rows[1], rule)
	}
	var out strings.Builder
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			width := widths[i]
			if i < t.Labels {
				width = -width
			}
			cells[i] = fmt.Sprintf("%*s", width, cell)
		}
		if markdown {
			out.WriteString("| " + strings.Join(cells, " | ") + " |\n")
		} else {
			out.WriteString(strings.Join(cells, "  ") + "\n")
		}
	}
	return out.String()
}

// Count writes a number that is not negative with commas between thousands.
func Count[N int | int64 | float64](n N) string {
	text := fmt.Sprintf("%.0f", float64(n))
	for i := len(text) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// Millis writes a duration in milliseconds.
func Millis(d time.Duration) string { return fmt.Sprintf("%.2f", d.Seconds()*1000) }

// MiB writes a size in mebibytes.
func MiB[N int64 | uint64](bytes N) string { return fmt.Sprintf("%.1f", float64(bytes)/(1<<20)) }
