package cluster

import (
	"errors"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"footprints/actors"
	"footprints/actors/cluster/wire"
	"footprints/internal/visit"
)

// answer has the mock's run record the next request that reaches it.
func (r *rig) answer(t *testing.T, peer *mockPeer, run string) {
	t.Helper()
	call := visits(1, "", long)
	call.Results[0] = visit.Result{Outcome: visit.Recorded, At: 42}
	reply := wire.NewReply(receive(t, peer.envelopes).Requests[0].Id, call, nil)
	envelope := &wire.Envelope{From: addressOf(run, peer.hostPort), Replies: []*wire.Reply{reply}}
	if code := send(t, r.dial(t, r.secure), r.system.ID, batchOf(grains[7].Identity, envelope)); code != codes.OK {
		t.Fatalf("the reply was refused with %v", code)
	}
}

func (r *rig) mustReach(t *testing.T, peer *mockPeer, run string) {
	t.Helper()
	call := visits(1, "", long)
	done := r.askLater(call)
	r.answer(t, peer, run)
	if err := receive(t, done); err != nil || call.Results[0].At != 42 {
		t.Fatalf("got %+v, %v", call.Results, err)
	}
}

func TestOnlyACallThatWasNeverSentMayBeSentAgain(t *testing.T) {
	r := theRig(t)
	peer := r.newMockPeer(t, "127.0.0.1:0")
	r.follow("first", peer.hostPort, true)
	r.mustReach(t, peer, "first")

	taken := r.askLater(visits(1, "", time.Hour))
	receive(t, peer.envelopes)
	peer.server.Stop()
	if err := receive(t, taken); !errors.Is(err, actors.ErrNoAnswer) {
		t.Errorf("a call that a peer died with got %v", err)
	}
	if err := receive(t, r.askLater(visits(1, "", time.Hour))); !errors.Is(err, actors.ErrNotOwner) {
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

		unanswered := r.askLater(visits(1, "", time.Hour))
		receive(t, peer.envelopes)
		r.follow("sleeper", peer.hostPort, false)
		if err := receive(t, unanswered); !errors.Is(err, actors.ErrNoAnswer) {
			t.Errorf("a call that a lapsed member holds got %v", err)
		}
		if err := r.Ask(7, visits(1, "", long)); !errors.Is(err, actors.ErrNotOwner) {
			t.Errorf("a call with no live owner got %v", err)
		}
	}
}

func TestTheQueueToAFrozenPeerIsBounded(t *testing.T) {
	r := theRig(t)
	peer := r.newMockPeer(t, "127.0.0.1:0")
	r.follow("frozen", peer.hostPort, true)
	r.mustReach(t, peer, "frozen")

	name := strings.Repeat("n", visit.MaxName)
	const calls = 3 * maxQueued / (1000 * visit.MaxName)
	done := make(chan error, calls)
	for range calls {
		go func() { done <- r.Ask(7, visits(1000, name, time.Hour)) }()
	}
	// Besides the queue there is room in the window, and for an envelope at either end of it.
	const mostHeld = (maxQueued + window + 4*maxMessage) / (1000 * visit.MaxName)
	for range calls - mostHeld {
		if err := receive(t, done); !errors.Is(err, errBacklog) {
			t.Fatalf("got %v, want a refusal", err)
		}
	}
	r.follow("frozen", peer.hostPort, false)
	neverSent := 0
	for range mostHeld {
		if errors.Is(receive(t, done), actors.ErrNotOwner) {
			neverSent++
		}
	}
	if neverSent == 0 {
		t.Error("no queued call was known not to have been sent")
	}
}
