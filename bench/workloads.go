package main

import (
	"fmt"
	"slices"
	"strings"

	"footprints/bench/load"
	"footprints/bench/report"
	"footprints/bench/stack"
)

const (
	connections  = 64
	batchSize    = 100
	largestBatch = 1000
	pageSize     = 20
)

// dataset is what the database holds at the start.
type dataset struct{ spaces, visitorsEach int }

// workload is a seeded sequence of requests.
type workload struct {
	name, title string
	dataset
	exponent float64 // of the Zipf law over the spaces
	cold     bool    // whether the spaces start out in Postgres only
	requests int
	rate     int // requests a second, or zero for as fast as they are answered
	next     func(*load.Traffic, *load.Request)
}

func (w *workload) traffic(seed uint64) *load.Traffic {
	return load.NewTraffic(seed, w.spaces, w.exponent, w.visitorsEach)
}

func oneVisit(t *load.Traffic, r *load.Request) { r.Visit(t.Next()) }

func oneBatch(t *load.Traffic, r *load.Request) {
	r.Batch(batchSize, false, func(b []byte, _ int) []byte { return t.Next().Item(b) })
}

func (o *options) allWorkloads() []workload {
	usual, tail := dataset{10_000, 25}, dataset{o.size(1_000_000), 2}
	return []workload{
		{name: "visit", title: "One visit a request", dataset: usual, exponent: 1, requests: o.length(350_000), next: oneVisit},
		{name: "hot", title: "One hot space", dataset: dataset{1, 100}, requests: o.length(300_000), next: oneVisit},
		{
			name: "read", title: "Read 20 visitors", dataset: usual, exponent: 1, requests: o.length(120_000),
			next: func(t *load.Traffic, r *load.Request) { r.Read(t.Space(), pageSize) },
		},
		{name: "batch", title: "Visit in a batch of 100", dataset: usual, exponent: 1, requests: o.length(25_000), next: oneBatch},
		{
			name: "longtail", title: "Long tail of " + report.Count(tail.spaces) + " spaces",
			dataset: tail, exponent: 0.6, cold: true, requests: o.length(150_000),
			next: func(t *load.Traffic, r *load.Request) {
				if t.Chance(0.4) {
					r.Read(t.Space(), tail.visitorsEach)
				} else {
					oneVisit(t, r)
				}
			},
		},
		{
			name: "latency", title: report.Count(o.rate) + " visits a second",
			dataset: usual, exponent: 1, requests: o.length(11 * o.rate), rate: o.rate, next: oneVisit,
		},
	}
}

// contender is one side of a comparison.
type contender struct {
	name, title string
	spec        stack.Spec
	// brief runs only the first part of a workload. A stack that defers nothing has no flushes to span.
	brief bool
	// entry is the node that takes the requests. In a cluster the spaces all belong to node zero.
	entry int
}

var allContenders = []contender{
	{name: "ours", title: "Footprints", spec: stack.Spec{Kind: stack.Ours}},
	{name: "redis", title: "Redis + Postgres", spec: stack.Spec{Kind: stack.Redis}},
	{name: "postgres", title: "Postgres alone", spec: stack.Spec{Kind: stack.Postgres}, brief: true},
	{name: "floor", title: "Empty handler", spec: stack.Spec{Kind: stack.Floor}, brief: true},
}

func (w workload) id() string  { return w.name }
func (c contender) id() string { return c.name }

// pick keeps the items named in a flag's comma-separated list, or all if it is empty.
func pick[T interface{ id() string }](flag, list string, all []T) ([]T, error) {
	if list == "" {
		return all, nil
	}
	var known []string
	for _, item := range all {
		known = append(known, item.id())
	}
	names := strings.Split(list, ",")
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("%s: %q is not one of %s", flag, name, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !slices.Contains(names, item.id()) }), nil
}
