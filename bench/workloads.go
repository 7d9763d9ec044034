package main

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"footprints/bench/load"
	"footprints/bench/report"
	"footprints/bench/stack"
)

const (
	connections  = 64
	endless      = math.MaxInt // the requests of a plan that ends by time
	batchSize    = 100
	largestBatch = load.LargestBatch
	pageSize     = load.PageSize
)

// dataset is what the database holds at the start.
type dataset struct {
	spaces, visitorsEach int
	members              bool // whether the visitors are the owners of the spaces
}

var (
	usualData  = dataset{spaces: 10_000, visitorsEach: 25}
	memberData = dataset{spaces: 10_000, visitorsEach: 25, members: true}
)

func (d dataset) entries() int { return d.spaces * d.visitorsEach }

// traffic continues from the data set, by a Zipf law over the spaces.
func (d dataset) traffic(seed uint64, exponent float64) *load.Traffic {
	t := load.NewTraffic(seed, d.spaces, exponent, d.visitorsEach)
	if d.members {
		t.AmongMembers()
	}
	return t
}

// visits numbers the visits that make up the data set, space by space.
func (d dataset) visits(t *load.Traffic) func(i int) load.Visit {
	return func(i int) load.Visit { return t.Known(uint32(i/d.visitorsEach), uint32(i%d.visitorsEach)) }
}

// item appends one of those visits, in a data set that is not of members.
func (d dataset) item(b []byte, i int) []byte {
	return load.Known(uint32(i/d.visitorsEach), uint32(i%d.visitorsEach)).Item(b)
}

// workload is a seeded sequence of requests.
type workload struct {
	name, title string
	dataset
	exponent float64 // of the Zipf law over the spaces
	cold     bool    // whether the spaces start out in Postgres only
	batched  bool    // whether it uses POST /batch
	pages    bool    // whether its peer is the site, in place of the services
	requests int
	rate     int // requests a second, or zero for as fast as they are answered
	next     func(*load.Traffic, *load.Request)
}

func (w *workload) suits(c contender) bool {
	switch c.spec.Kind {
	case stack.Site:
		return w.pages
	case stack.Valkey, stack.Postgres:
		return !w.pages
	default:
		return w.pages || !c.spec.Socket
	}
}

// pageWorkload is so many profile pages in all, with perRequest in each request.
func pageWorkload(name, title string, data dataset, pages, perRequest int) workload {
	return workload{
		name: name, title: title, dataset: data, exponent: 1, batched: true, pages: true, requests: max(1, pages/perRequest),
		next: func(t *load.Traffic, r *load.Request) { r.Pages(perRequest, pageSize, t.Next) },
	}
}

func oneVisit(t *load.Traffic, r *load.Request) { r.Visit(t.Next()) }

func oneBatch(t *load.Traffic, r *load.Request) {
	r.Batch(batchSize, false, func(b []byte, _ int) []byte { return t.Next().Item(b) })
}

func (o *options) allWorkloads() []workload {
	usual, tail := usualData, dataset{spaces: o.size(1_000_000), visitorsEach: 2}
	return []workload{
		pageWorkload("page", "One page a request", memberData, o.length(200_000), 1),
		pageWorkload("page16", "Page in a batch of 16", memberData, o.length(320_000), 16),
		pageWorkload("coldpage", "One page, viewers without a space", usual, o.length(150_000), 1),
		{name: "visit", title: "One visit a request", dataset: usual, exponent: 1, requests: o.length(350_000), next: oneVisit},
		{name: "hot", title: "One hot space", spaces: 1, visitorsEach: 100, requests: o.length(300_000), next: oneVisit},
		{
			name: "read", title: "Read 20 visitors", dataset: usual, exponent: 1, requests: o.length(120_000),
			next: func(t *load.Traffic, r *load.Request) { r.Read(t.Space(), pageSize) },
		},
		{
			name: "reads", title: "Read in a batch of 100", dataset: usual, exponent: 1, batched: true, requests: o.length(4000),
			next: func(t *load.Traffic, r *load.Request) { r.Reads(batchSize, pageSize, t.Space) },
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

// contenders are those that -stacks names. The default leaves out the journal in Postgres.
func (o *options) contenders() ([]contender, error) {
	all := []contender{{name: "ours", title: "Footprints"}, {name: "socket", title: "On a Unix socket", spec: stack.Spec{Socket: true}}}
	if o.stacks != "" {
		all = append(all, contender{name: "pgjournal", title: "Journal in Postgres", spec: stack.Spec{Flags: postgresJournal}})
	}
	if o.other != "" {
		all = append(all, contender{name: "other", title: "Other binary", spec: stack.Spec{Binary: o.other}})
	}
	return pick("-stacks", o.stacks, append(all,
		contender{name: "site", title: "A site on Valkey", spec: stack.Spec{Kind: stack.Site}},
		contender{name: "valkey", title: "Valkey + Postgres", spec: stack.Spec{Kind: stack.Valkey}},
		contender{name: "postgres", title: "Postgres alone", spec: stack.Spec{Kind: stack.Postgres}, brief: true},
		contender{name: "floor", title: "Empty handler", spec: stack.Spec{Kind: stack.Floor}, brief: true},
	))
}

var postgresJournal = []string{"--journal", "postgres"}

func (w workload) id() string  { return w.name }
func (c contender) id() string { return c.name }

type named interface{ id() string }

func ids[T named](items []T) (ids []string) {
	for _, item := range items {
		ids = append(ids, item.id())
	}
	return ids
}

// pick keeps the items named in a flag's comma-separated list, or all if it is empty.
func pick[T named](flag, list string, all []T) ([]T, error) {
	if list == "" {
		return all, nil
	}
	known, names := ids(all), strings.Split(list, ",")
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("%s: %q is not one of %s", flag, name, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !slices.Contains(names, item.id()) }), nil
}
