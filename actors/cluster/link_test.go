package cluster

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"footprints/actors/cluster/wire"
	"footprints/actors/command"
	"footprints/internal/visit"
)

// mustReach has a call answered by the mock, as the process with this incarnation.
func (r *rig) mustReach(t *testing.T, peer *mockPeer, incarnation string) {
	t.Helper()
	done := r.askLater(t.Context(), visits(1, ""))
	answer := newAnswer(receive(t, peer.envelopes).Calls[0].Id, make([]command.Reply, 1))
	envelope := &wire.Envelope{From: addressOf(incarnation, peer.hostPort), Answers: []*wire.Answer{answer}}
	if code := send(t, r.dial(t, r.secure), r.system.ID, batchOf(inboxName, envelope)); code != codes.OK {
		t.Fatalf("the answer was refused with %v", code)
	}
	if err := receive(t, done); err != nil {
		t.Fatal(err)
	}
}

func TestOnlyACallThatWasNeverSentMayBeSentAgain(t *testing.T) {
	r := theRig(t)
	peer := r.newMockPeer(t, "127.0.0.1:0")
	r.follow("first", peer.hostPort, true)
	r.mustReach(t, peer, "first")

	ctx, cancel := context.WithCancel(t.Context())
	cancelled := r.askLater(ctx, visits(1, ""))
	receive(t, peer.envelopes)
	cancel()
	if err := receive(t, cancelled); !errors.Is(err, command.ErrNoAnswer) {
		t.Errorf("a call that was cancelled on its way got %v", err)
	}

	taken := r.askLater(t.Context(), visits(1, ""))
	receive(t, peer.envelopes)
	peer.server.Stop()
	if err := receive(t, taken); !errors.Is(err, command.ErrNoAnswer) {
		t.Errorf("a call that a peer died with got %v", err)
	}
	if err := receive(t, r.askLater(t.Context(), visits(1, ""))); !errors.Is(err, command.ErrNotOwner) {
		t.Errorf("a call to a dead peer got %v", err)
	}

	peer = r.newMockPeer(t, peer.hostPort)
	r.follow("second", peer.hostPort, true)
	r.mustReach(t, peer, "second")
}

func TestAMemberThatLapsedIsGivenUpOnAndCanComeBack(t *testing.T) {
	r := theRig(t)
	peer := r.newMockPeer(t, "127.0.0.1:0")
	for range 2 {
		r.follow("sleeper", peer.hostPort, true)
		if members := r.provider.cluster.MemberList.Length(); members != 1 {
			t.Fatalf("the topology has %d members", members)
		}
		r.mustReach(t, peer, "sleeper")

		unanswered := r.askLater(t.Context(), visits(1, ""))
		receive(t, peer.envelopes)
		r.follow("sleeper", peer.hostPort, false)
		if err := receive(t, unanswered); !errors.Is(err, command.ErrNoAnswer) {
			t.Errorf("a call that a lapsed member holds got %v", err)
		}
		if err := receive(t, r.askLater(t.Context(), visits(1, ""))); !errors.Is(err, command.ErrNotOwner) {
			t.Errorf("a call with no live owner got %v", err)
		}
		if err := r.AskMember(t.Context(), time.Now().Add(long), "sleeper", nil, nil); !errors.Is(err, command.ErrNotOwner) {
			t.Errorf("a call to a lapsed member got %v", err)
		}
	}
}

func TestTheQueueToAFrozenPeerIsBounded(t *testing.T) {
	r := theRig(t)
	peer := r.newMockPeer(t, "127.0.0.1:0")
	r.follow("frozen", peer.hostPort, true)
	r.mustReach(t, peer, "frozen")

	// A few large commands fill the queue long before a write to the frozen peer times out, even on a slow machine.
	name := strings.Repeat("n", 100*visit.MaxName)
	const calls = 3 * maxQueuedCalls / (1000 * visit.MaxName)
	done := make(chan error, calls)
	for range calls {
		go func() { done <- <-r.askLater(t.Context(), visits(10, name)) }()
	}
	// Besides the queue there is room in the window, and for envelopes at either end of it.
	const mostHeld = (maxQueuedCalls + window + 8*fullEnvelope) / (1000 * visit.MaxName)
	for range calls - mostHeld {
		if err := receive(t, done); !errors.Is(err, errBacklog) {
			t.Fatalf("got %v, want a refusal", err)
		}
	}
	r.follow("frozen", peer.hostPort, false)
	neverSent := 0
	for range mostHeld {
		if errors.Is(receive(t, done), command.ErrNotOwner) {
			neverSent++
		}
	}
	if neverSent == 0 {
		t.Error("no queued call was known not to have been sent")
	}
}
