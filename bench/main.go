// Command bench measures Footprints, alone and against other designs. README.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"

	"footprints/bench/report"
	"footprints/bench/stack"
)

const usage = `Usage: go run . [MODE] [FLAGS]

Modes:
  compare      CPU, throughput and latency of Footprints and its peers (the default)
  routes       every route, the Go client and the commands, on small and large data
  cluster      a forwarded page or visit against a local one
  check        the goals for scale and for a distant Postgres, each by name
  memory       heap for each space, and resident size under --max-memory
  sustain      ten minutes of full batch load
  replay FILE  post rows of "visitor space time", and check every answer, also after kill -9

Flags:
`

type options struct {
	workloads, stacks string
	checks, other     string
	runs, rate, batch int
	scale             float64
	seed              uint64
	profile, chart    string
	markdown, turns   bool
	file              string
	lab               stack.Options
}

// bench is one invocation.
type bench struct {
	options
	*stack.Lab
	templates map[templateKey]*stack.Database
	others    map[string]*bench // by contender, for runs in turns
}

func openBench(ctx context.Context, o options) (*bench, error) {
	lab, err := stack.Open(ctx, o.lab)
	if err != nil {
		return nil, err
	}
	return &bench{options: o, Lab: lab, templates: map[templateKey]*stack.Database{}, others: map[string]*bench{}}, nil
}

func (b *bench) close() {
	for _, other := range b.others {
		other.close()
	}
	b.Close()
}

var modes = map[string]func(*bench, context.Context) error{
	"compare": (*bench).compare,
	"routes":  (*bench).routes,
	"cluster": (*bench).cluster,
	"check":   (*bench).check,
	"memory":  (*bench).memory,
	"sustain": (*bench).sustain,
	"replay":  (*bench).replay,
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	mode, o, err := parse(args)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	b, err := openBench(ctx, o)
	if err != nil {
		return err
	}
	defer b.close()
	if err := b.describeMachine(ctx); err != nil {
		return err
	}
	return modes[mode](b, ctx)
}

func parse(args []string) (mode string, o options, err error) {
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.Usage = func() {
		fmt.Fprint(os.Stderr, usage)
		flags.PrintDefaults()
	}
	flags.StringVar(&o.workloads, "workloads", "", "some of page,page16,coldpage,visit,hot,read,reads,batch,longtail,latency (default all)")
	flags.StringVar(&o.stacks, "stacks", "", "some of ours,socket,pgjournal,other,site,valkey,postgres,floor (default all but pgjournal)")
	flags.StringVar(&o.checks, "checks", "", "some of "+strings.Join(ids(allChecks), ",")+" (default all)")
	flags.Func("other", "a second footprints `binary`, to compare as the stack \"other\"", func(path string) (err error) {
		o.other, err = filepath.Abs(path)
		return err
	})
	flags.IntVar(&o.runs, "runs", 3, "alternating runs to take the median of")
	flags.BoolVar(&o.turns, "turns", false, "keep the stacks up side by side, and let them take short turns")
	flags.Float64Var(&o.scale, "scale", 1, "multiplies the length of a run; below 1 it also shrinks the large data sets")
	flags.Uint64Var(&o.seed, "seed", 1, "seed of the traffic")
	flags.IntVar(&o.rate, "rate", 4000, "visits a second in the latency workload")
	flags.IntVar(&o.batch, "batch", 0, "replay in batches of this size, not one visit a request")
	flags.StringVar(&o.profile, "profile", "", "write a CPU profile of each measured phase of Footprints into this `folder`")
	flags.StringVar(&o.chart, "chart", "", "draw CPU per operation into this SVG `file`")
	flags.BoolVar(&o.markdown, "markdown", false, "print tables as Markdown")
	flags.StringVar(&o.lab.Binary, "server", "", "a prebuilt footprints `binary` (default: build this checkout)")
	flags.StringVar(&o.lab.Dir, "dir", "", "`folder` for scratch data, on the disk to be measured (default ../.cache/bench)")
	flags.Func("server-flags", "more `flags` for footprints serve, separated by spaces", func(text string) error {
		o.lab.Flags = append(o.lab.Flags, strings.Fields(text)...)
		return nil
	})
	// Flags may stand on either side of the mode and the file.
	var words []string
	for _ = flags.Parse(args); flags.NArg() > 0; _ = flags.Parse(flags.Args()[1:]) {
		words = append(words, flags.Arg(0))
	}
	mode = "compare"
	if len(words) > 0 {
		mode, words = words[0], words[1:]
	}
	switch {
	case modes[mode] == nil:
		err = fmt.Errorf("there is no mode %q; -help lists them", mode)
	case mode == "replay" && len(words) == 1:
		o.file = words[0]
	case mode == "replay":
		err = errors.New("replay takes one file")
	case len(words) > 0:
		err = fmt.Errorf("%s takes only flags, not %q", mode, words[0])
	}
	return mode, o, errors.Join(err, o.validate())
}

func (o *options) validate() error {
	switch {
	case o.runs < 1:
		return errors.New("-runs must be at least 1")
	case !(o.scale >= 0.001 && o.scale <= 1000):
		return errors.New("-scale must be from 0.001 to 1000")
	case o.turns && o.profile != "":
		return errors.New("-profile needs a stack to run without a break, so it cannot go with -turns")
	case o.rate < 1 || o.rate > 1_000_000:
		return errors.New("-rate must be from 1 to 1000000")
	case o.batch < 0 || o.batch > largestBatch:
		return fmt.Errorf("-batch must be from 0 to %d", largestBatch)
	}
	return nil
}

func (b *bench) describeMachine(ctx context.Context) error {
	postgres, err := b.PostgresVersion(ctx)
	if err != nil {
		return err
	}
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return err
	}
	cpus, err := proc.CPUInfo()
	if err != nil {
		return err
	}
	fmt.Printf("%d cores (%s), %s, Postgres %s. Seed %d, scale %g.\n",
		runtime.NumCPU(), cpus[0].ModelName, runtime.Version(), postgres, b.seed, b.scale)
	return nil
}

// length scales the length of a run.
func (o *options) length(n int) int { return max(1, int(float64(n)*o.scale)) }

// size scales a data set, which never grows past its stated size.
func (o *options) size(n int) int { return min(n, o.length(n)) }

func (o *options) print(caption string, table *report.Table) {
	fmt.Printf("\n%s\n\n%s", caption, table.Render(o.markdown))
}

// progress goes to standard error, so that standard output holds only the results.
func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
