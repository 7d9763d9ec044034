package placement_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"footprints/actors/placement"
	"footprints/internal/visit"
	"footprints/persistence"
)

// TestRandomSchedules interleaves every step of every node with faults, under the cluster's checks.
// Once the faults end, the nodes that are left must share the partitions evenly.
func TestRandomSchedules(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			s := &schedule{cluster: newCluster(t), random: rand.New(rand.NewPCG(seed, 0)), answers: map[*node]*persistence.View{}}
			for range 1500 {
				s.next()
			}
			s.faultless = true
			s.join()
			for _, n := range s.running() {
				for n.renewal != nil || n.syncing {
					s.advanceRenewal(n)
				}
			}
			for range 3 {
				s.settle(s.running())
			}
			total, survivors := 0, s.running()
			for _, n := range survivors {
				count := len(marked(n.routes.Local))
				total += count
				n.require(count == visit.Partitions/len(survivors) || count == visit.Partitions/len(survivors)+1,
					"serves %d partitions, as one of %d nodes", count, len(survivors))
			}
			if total != visit.Partitions {
				t.Fatalf("%d partitions are served", total)
			}
		})
	}
}

type schedule struct {
	*cluster
	random    *rand.Rand
	faultless bool
	answers   map[*node]*persistence.View // of renewals that have committed, on their way back
	late      []*persistence.Renewal      // renewals that timed out, and may still reach the database
}

func (s *schedule) running() []*node {
	return slices.DeleteFunc(slices.Clone(s.nodes), func(n *node) bool { return n.ended })
}

func (s *schedule) join() { s.start(member(fmt.Sprint("n", len(s.nodes)), nil)) }

func (s *schedule) outcome() error {
	if !s.faultless && s.random.IntN(12) == 0 {
		return errInjected
	}
	return nil
}

func (s *schedule) next() {
	s.now = s.now.Add(time.Duration(s.random.IntN(100)) * time.Millisecond)
	running := s.running()
	if len(running) < 2 || len(running) < 5 && s.random.IntN(100) == 0 {
		s.join()
		return
	}
	// A node that has stopped goes on renewing and flushing for a while, so the latest ones take turns too.
	candidates := append(running, s.nodes[max(len(s.nodes)-3, 0):]...)
	n := candidates[s.random.IntN(len(candidates))]
	switch roll := s.random.IntN(200); {
	case roll == 0:
		n.step(placement.Leave{})
	case roll == 1:
		n.step(placement.Stop{})
	case roll == 2:
		s.now = s.now.Add(lease)
	case roll < 6 && len(s.late) > 0:
		s.db.renew(s.late[0], s.now)
		s.late = s.late[1:]
	case roll < 30 && n.replaying != nil:
		n.answerReplay(s.outcome())
	case roll < 60 && n.flushing != nil:
		n.answerFlush(s.outcome())
	default:
		s.advanceRenewal(n)
	}
}

func (s *schedule) advanceRenewal(n *node) {
	switch answer := s.answers[n]; {
	case n.syncing:
		n.answerFeed(s.outcome())
	case n.renewal == nil:
		n.step(placement.Tick{})
	case answer != nil:
		delete(s.answers, n)
		n.answerRenewal(placement.Renewed{View: answer, Err: s.outcome()})
	case s.outcome() != nil:
		s.late = append(s.late, n.renewal)
		n.answerRenewal(placement.Renewed{Err: errInjected})
	default:
		s.answers[n] = n.commitRenewal()
	}
}
