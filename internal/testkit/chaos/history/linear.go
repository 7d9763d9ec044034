package history

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"
)

// Bounds judge each read alone, so they miss a write that one read shows and the next does not.
// A search for one order that explains every answer finds that. It stays small by taking one
// visitor's entry at a time, in spaces with few visitors.
const (
	maxVisitors = 12
	searchTime  = time.Second
)

// entryState is the model of one visitor's entry.
type entryState struct {
	shown, date, count int64 // shown is the Write of the visit that it shows, or zero
	blocked            bool
	// A member's state reaches their new visits and their stored entry in two steps, both before it is answered.
	state     Kind
	concealed bool
}

var entryModel = (&porcupine.NondeterministicModel{
	Init: func() []any { return []any{entryState{}} },
	Step: func(state, input, _ any) []any {
		before := state.(entryState)
		if entry, isRead := input.(Entry); isRead {
			shown := before.shown
			if before.concealed {
				shown = 0
			}
			if entry.Write != shown || entry.Count != 0 && entry.Count != before.count {
				return nil
			}
			return []any{before}
		}
		step := input.(effect)
		after, possible := before.after(step)
		var states []any
		if possible {
			states = append(states, after)
		}
		if !step.certain {
			states = append(states, before)
		}
		return states
	},
	Equal: func(a, b any) bool { return a == b },
}).ToModel()

// effect is a write as the model takes it.
type effect struct {
	*Op
	certain bool
	onEntry bool // the step of a change of state that conceals or reveals the entry
}

func (e entryState) after(op effect) (after entryState, possible bool) {
	switch op.Kind {
	case Visit:
		if e.state == Hide || e.state == Ban {
			return e, !e.blocked && e.state != Ban
		}
		if date := cmp.Or(op.Date, math.MaxInt64); date >= e.date {
			e.shown, e.date = op.Write, date
		}
		e.count++
		return e, !e.blocked
	case Hide, Ban, Show:
		if op.onEntry {
			e.concealed = op.Kind != Show
		} else {
			e.state = op.Kind
		}
		return e, true
	case Block, Unblock, EraseSpace:
		e.blocked = op.Kind == Block
	default:
	}
	if op.Kind != Unblock {
		e.shown, e.date, e.count = 0, 0, 0
	}
	return e, true
}

// isOneStep is false for a visit that may count twice, or that may have arrived long after it was stamped.
func (w *write) isOneStep() bool {
	return w.repeats == 0 && !slices.ContainsFunc(w.effective, func(op *Op) bool { return op.ReplayedAt != 0 })
}

func (s *space) linearize() {
	byVisitor := map[string][]porcupine.Operation{}
	beyondModel := map[string]bool{}
	for _, w := range s.visits {
		beyondModel[w.Visitor] = beyondModel[w.Visitor] || !w.isOneStep()
		if w.Visitor != "" && w.start != never {
			byVisitor[w.Visitor] = append(byVisitor[w.Visitor], operation(effect{Op: w.Op, certain: w.answered != never}, w.start, w.end))
		}
	}
	if len(byVisitor) > maxVisitors {
		return
	}
	for visitor, ops := range byVisitor {
		if beyondModel[visitor] {
			continue
		}
		for _, c := range slices.Concat(s.changesOf(visitor), s.states[visitor]) {
			// Unlike a visit, a change takes effect anew with each attempt.
			for _, op := range c.effective {
				step := effect{Op: op, certain: op.Outcome == Done}
				ops = append(ops, operation(step, op.Call, c.end))
				if step.onEntry = op.Kind >= Hide; step.onEntry {
					ops = append(ops, operation(step, op.Call, c.end))
				}
			}
		}
		for _, op := range s.reads {
			r := op.Reading
			if i := slices.IndexFunc(r.Entries, func(e Entry) bool { return e.Visitor == visitor }); i >= 0 {
				ops = append(ops, operation(r.Entries[i], op.Call, op.Return))
			} else if op.Kind == Page && r.After == 0 && !r.More || op.Kind == Lookup && op.Visitor == visitor {
				ops = append(ops, operation(Entry{}, op.Call, op.Return))
			}
		}
		switch porcupine.CheckOperationsTimeout(entryModel, ops, searchTime) {
		case porcupine.Ok:
			s.verdict.Linearized++
		case porcupine.Unknown:
			s.verdict.Undecided++
		case porcupine.Illegal:
			s.report(Inconsistent, ops[0].Input.(effect).Op, "in the history of the entry that this begins:\n%s", explain(ops))
		}
	}
}

// explain lists the operations that lead up to the first one which no order can place.
func explain(ops []porcupine.Operation) string {
	const shown = 24
	_, info := porcupine.CheckOperationsVerbose(entryModel, ops, searchTime)
	var longest []int
	for _, order := range slices.Concat(info.PartialLinearizations()...) {
		if len(order) > len(longest) {
			longest = order
		}
	}
	stuck := int64(math.MaxInt64)
	for i, op := range ops {
		if !slices.Contains(longest, i) {
			stuck = min(stuck, op.Return)
		}
	}
	var lines []string
	for _, op := range slices.SortedFunc(slices.Values(ops), func(a, b porcupine.Operation) int { return cmp.Compare(a.Call, b.Call) }) {
		if op.Call <= stuck {
			lines = append(lines, fmt.Sprintf("%v..%v %+v", time.Duration(op.Call), time.Duration(op.Return), op.Input))
		}
	}
	return strings.Join(lines[max(0, len(lines)-shown):], "\n")
}

func operation(input any, call, end time.Duration) porcupine.Operation {
	return porcupine.Operation{Input: input, Call: int64(call), Return: int64(end)}
}
