package main

import (
	"fmt"
	"os"
	"time"

	"footprints/bench/report"
)

func (b *bench) printHeats(heats []heat) {
	costs := report.Table{Labels: 2, Header: []string{
		"Workload", "Stack", "CPU µs", "Server", "Valkey", "Postgres", "Ratio", "Range", "Ops/s", "p50 ms", "p99 ms",
	}}
	latencies := report.Table{Labels: 2, Header: []string{
		"Workload", "Stack", "CPU µs", "p50 ms", "p99 ms", "p99.9 ms", "Lone p50 ms", "Lone p99 ms",
	}}
	for _, h := range heats {
		title := h.title
		for _, l := range h.lanes {
			t := medianBy(l, trial.cost)
			if h.rate > 0 {
				latencies.Add(title, l.title, tenths(t.cost()), l.percentile(0.5), l.percentile(0.99), l.percentile(0.999),
					l.lonePercentile(0.5), l.lonePercentile(0.99))
			} else {
				lowest, middle, highest := l.ratios(h.lanes[0])
				costs.Add(title, l.title, tenths(t.cost()),
					tenths(t.each(t.cpu.Server)), tenths(t.each(t.cpu.Valkey)), tenths(t.each(t.cpu.Postgres)),
					fmt.Sprintf("%.2fx", middle), fmt.Sprintf("%.2f-%.2f", lowest, highest),
					report.Count(median(l, trial.Rate)), l.percentile(0.5), l.percentile(0.99))
			}
			title = ""
		}
	}
	if len(costs.Rows) > 0 {
		b.print(fmt.Sprintf("CPU per operation for the whole stack, median of %d. Ratio is a stack's CPU over that of %q in the same run.",
			b.runs, heats[0].lanes[0].title), &costs)
	}
	if len(latencies.Rows) > 0 {
		b.print(fmt.Sprintf("Latency at a fixed arrival rate, and of a lone visit, median of %d.", b.runs), &latencies)
	}
}

func (l *lane) percentile(p float64) string {
	return report.Millis(median(l, func(t trial) time.Duration { return t.Percentile(p) }))
}

func (l *lane) lonePercentile(p float64) string {
	return report.Millis(median(l, func(t trial) time.Duration { return t.lone.Percentile(p) }))
}

func tenths(n float64) string {
	if n == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f", n)
}

func (b *bench) drawHeats(heats []heat) error {
	if b.chart == "" {
		return nil
	}
	chart := report.Chart{Title: "CPU per operation, whole stack (shorter is better)", Parts: []string{"Server", "Valkey", "Postgres"}}
	for _, h := range heats {
		if h.rate > 0 {
			continue
		}
		group := report.Group{Title: h.title}
		for i, l := range h.lanes {
			t := medianBy(l, trial.cost)
			figure := tenths(t.cost()) + " µs"
			if _, ratio, _ := l.ratios(h.lanes[0]); i > 0 {
				figure += fmt.Sprintf(" (%.1fx)", ratio)
			}
			group.Bars = append(group.Bars, report.Bar{
				Label: l.title, Figure: figure, Values: []float64{t.each(t.cpu.Server), t.each(t.cpu.Valkey), t.each(t.cpu.Postgres)},
			})
		}
		chart.Groups = append(chart.Groups, group)
	}
	return os.WriteFile(b.chart, chart.SVG(), 0o644) //nolint:gosec // a picture for the docs
}
