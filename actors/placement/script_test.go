package placement_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"footprints/actors/placement"
	"footprints/internal/visit"
	"footprints/persistence"
)

var update = flag.Bool("update", false, "rewrite the indented lines of the scripts in testdata")

// TestScripts runs each file in testdata. A line is a comment, a command, or, indented, what the command before it gave:
//
//	start NODE [standalone] [disk] [journal=NODE] [secret=KEY]
//	renew NODE [fails | unanswered | feed-fails | takes=DURATION]
//	replayed NODE [fails]     flushed NODE [fails]
//	leave NODE     stop NODE     wake NODE     show NODE
//	settle NODE...            runs them quietly and without a fault for 12 seconds
//	pass DURATION     backup     restore     replace-tables
func TestScripts(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatal("no scripts", err)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			want, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			got := runScript(t, string(want))
			if *update {
				err = os.WriteFile(file, []byte(got), 0o644)
			} else if got != string(want) {
				err = fmt.Errorf("the script gave:\n%s", got)
			}
			if err != nil {
				t.Fatal(err)
			}
		})
	}
}

type script struct {
	*cluster
	output strings.Builder
	backup database
}

func runScript(t *testing.T, text string) string {
	s := &script{cluster: newCluster(t)}
	s.observe = s.printAction
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, " ") {
			continue
		}
		s.output.WriteString(line)
		if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
			s.run(words[0], words[1:])
		}
	}
	return s.output.String()
}

func (s *script) run(command string, args []string) {
	switch command {
	case "start":
		s.start(member(args[0], args[1:]))
	case "settle":
		var nodes []*node
		for _, name := range args {
			nodes = append(nodes, s.node(name))
		}
		s.observe = func(*node, placement.Action) {}
		s.settle(nodes)
		s.observe = s.printAction
		for _, n := range nodes {
			s.print("%s serves %s", n.name, spans(marked(n.routes.Local)))
		}
	case "pass":
		s.pass(args[0])
	case "backup":
		s.backup = s.db.clone()
	case "restore":
		s.db, s.restored = s.backup.clone(), true
	case "replace-tables":
		s.db = database{id: "second"}
	default:
		s.runOnNode(command, s.node(args[0]), strings.Join(args[1:], " "))
	}
}

func (s *script) runOnNode(command string, n *node, outcome string) {
	var err error
	if outcome == "fails" {
		err = errInjected
	}
	switch command {
	case "renew":
		s.renew(n, outcome)
	case "replayed":
		n.answerReplay(err)
	case "flushed":
		n.answerFlush(err)
	case "leave":
		n.step(placement.Leave{})
	case "stop":
		n.step(placement.Stop{})
	case "wake":
		n.step(placement.Wake{})
	case "show":
		s.print("local %s, valid for %v, losses %d, next renewal in %v",
			spans(marked(n.routes.Local)), s.until(n.routes.ValidUntil), n.routes.Losses, s.until(n.machine.Due()))
	default:
		s.t.Fatalf("unknown command %q", command)
	}
}

func (s *script) renew(n *node, outcome string) {
	n.step(placement.Tick{})
	var view *persistence.View
	if !strings.HasPrefix(outcome, "fails") {
		view = n.commitRenewal()
	}
	if _, duration, slow := strings.Cut(outcome, "takes="); slow {
		s.pass(duration)
	}
	if view == nil || outcome == "unanswered" {
		n.answerRenewal(placement.Renewed{Err: errInjected})
		return
	}
	n.answerRenewal(placement.Renewed{View: view})
	if outcome == "feed-fails" {
		n.answerFeed(errInjected)
	} else {
		n.answerFeed(nil)
	}
}

func member(name string, options []string) persistence.Node {
	me := persistence.Node{Journal: name, Incarnation: name, Address: name, JournalInPostgres: true}
	for _, option := range options {
		switch key, value, _ := strings.Cut(option, "="); key {
		case "standalone":
			me.Address = ""
		case "disk":
			me.JournalInPostgres = false
		case "journal":
			me.Journal = value
		case "secret":
			me.ClusterKey = value
		}
	}
	return me
}

func (s *script) node(name string) *node {
	i := slices.IndexFunc(s.nodes, func(n *node) bool { return n.name == name })
	if i < 0 {
		s.t.Fatalf("node %s was not started", name)
	}
	return s.nodes[i]
}

func (s *script) pass(duration string) {
	d, err := time.ParseDuration(duration)
	if err != nil {
		s.t.Fatal(err)
	}
	s.now = s.now.Add(d)
}

func (s *script) until(t time.Time) time.Duration {
	return max(t.Sub(s.now), 0).Round(time.Millisecond)
}

func (s *script) print(format string, args ...any) { fmt.Fprintf(&s.output, "  "+format+"\n", args...) }

// printAction leaves out what every renewal does.
func (s *script) printAction(_ *node, action placement.Action) {
	switch a := action.(type) {
	case placement.Renew:
		if len(a.Release) > 0 {
			s.print("release %s", spans(slices.Sorted(maps.Keys(a.Release))))
		}
		if a.Take > 0 {
			s.print("ask for %d, seize=%t", a.Take, a.Seize)
		}
	case placement.SyncFeed:
		if a.Refetch {
			s.print("refetch the feed")
		}
	case placement.Replay:
		s.print("replay %s", spans(a.Partitions))
	case placement.Flush:
		s.print("flush")
	case placement.Open:
		s.print("open %s", spans(a.Partitions))
	case placement.Close:
		s.print("close %s", spans(a.Partitions))
	case placement.Nudge:
		s.print("nudge")
	case placement.Joined:
		s.print("joined: %v", a.Err)
	case placement.Stopped:
		s.print("stopped")
	case placement.Fail:
		s.print("fail: %v", a.Err)
	case placement.Log:
		s.print("%s %s", a.Level, a.Message)
	}
}

func marked(set [visit.Partitions]bool) []visit.Partition {
	return slices.DeleteFunc(slices.Clone(visit.AllPartitions()), func(p visit.Partition) bool { return !set[p] })
}

// spans writes sorted partitions as in "0-127 200-255".
func spans(partitions []visit.Partition) string {
	if len(partitions) == 0 {
		return "none"
	}
	var texts []string
	for len(partitions) > 0 {
		n := 1
		for n < len(partitions) && partitions[n] == partitions[n-1]+1 {
			n++
		}
		texts, partitions = append(texts, fmt.Sprintf("%d-%d", partitions[0], partitions[n-1])), partitions[n:]
	}
	return strings.Join(texts, " ")
}
