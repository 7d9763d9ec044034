package main_test

import (
	"slices"
	"strconv"
	"sync"
	"testing"

	"footprints/internal/testkit/apitest"
	"footprints/internal/testkit/proctest"
	"footprints/internal/visit"
)

const fleetSecret = "a secret for tests only"

// unhurried keeps a busy machine from costing a lease or a request.
var unhurried = []string{"--lease", "15s", "--request-timeout", "30s"}

// fleet is a cluster of real processes behind a simulated load balancer.
type fleet struct {
	t      testing.TB
	flags  []string
	secret string // the flag that gives it
	nodes  []*fleetNode

	mu       sync.Mutex
	rotation []*fleetNode
}

// fleetNode keeps its peer address through restarts.
type fleetNode struct {
	*proctest.Process
	apitest.Client
	id, database, peerAddress string
	inFlight                  sync.WaitGroup
}

// newFleet starts a node for each database URL, and waits until they share the partitions.
func newFleet(t testing.TB, flags []string, databases ...string) *fleet {
	t.Helper()
	f := &fleet{t: t, flags: flags, secret: "--cluster-secret=" + fleetSecret}
	for _, database := range databases {
		f.add(database)
	}
	f.settle()
	return f
}

func (f *fleet) add(database string) *fleetNode {
	n := &fleetNode{database: database, peerAddress: proctest.FreeAddr(f.t)}
	f.nodes = append(f.nodes, n)
	f.start(n)
	return n
}

func (f *fleet) start(n *fleetNode) {
	f.t.Helper()
	n.Process = proctest.Start(f.t, append([]string{
		"--database-url", n.database, "--cluster-listen", n.peerAddress, f.secret,
	}, f.flags...)...)
	n.Client = apitest.New(f.t, n.Process.URL)
	n.id = n.status().Node.ID
	f.mu.Lock()
	defer f.mu.Unlock()
	f.rotation = append(f.rotation, n)
}

// pick returns a node to send one request to. The caller calls inFlight.Done.
func (f *fleet) pick(turn int) *fleetNode {
	f.mu.Lock()
	defer f.mu.Unlock()
	n := f.rotation[turn%len(f.rotation)]
	n.inFlight.Add(1)
	return n
}

// withdraw takes a node out of rotation, and waits for its requests.
func (f *fleet) withdraw(n *fleetNode) {
	f.mu.Lock()
	f.rotation = slices.DeleteFunc(slices.Clone(f.rotation), func(other *fleetNode) bool { return other == n })
	f.mu.Unlock()
	n.inFlight.Wait()
}

func (f *fleet) stop(n *fleetNode) {
	f.t.Helper()
	f.withdraw(n)
	if code := n.Stop(); code != 0 {
		f.t.Fatalf("a node stopped with exit code %d", code)
	}
}

type fleetStatus struct {
	Node struct {
		ID    string
		Ready bool
	}
	Cluster struct {
		Members []fleetMember
		Unclean []fleetMember `json:"unclean_journals"`
	}
}

type fleetMember struct {
	ID, Address, State string
	Partitions         []int
}

func (n *fleetNode) status() (s fleetStatus) {
	n.T.Helper()
	n.Get("/status", &s)
	return s
}

// placement is the id of each partition's owner.
type placement [visit.Partitions]string

// settle waits until the nodes, by default those in rotation, agree on an even spread among themselves.
func (f *fleet) settle(nodes ...*fleetNode) (agreed placement) {
	f.t.Helper()
	if nodes == nil {
		nodes = f.rotation
	}
	proctest.Eventually(f.t, "an even spread that every node agrees on", func() bool {
		for i, n := range nodes {
			var seen placement
			status := n.status()
			for _, m := range status.Cluster.Members {
				if extra := len(m.Partitions) - visit.Partitions/len(nodes); extra < 0 || extra > 1 {
					return false
				}
				for _, p := range m.Partitions {
					seen[p] = m.ID
				}
			}
			if !status.Node.Ready || len(status.Cluster.Members) != len(nodes) || slices.Contains(seen[:], "") || i > 0 && seen != agreed {
				return false
			}
			agreed = seen
		}
		return true
	})
	return agreed
}

// spaceOn finds a space that the node owns.
func (p *placement) spaceOn(n *fleetNode, prefix string) string {
	for i := 0; ; i++ {
		if space := prefix + strconv.Itoa(i); p[visit.KeyOfSpace(space).Partition()] == n.id {
			return space
		}
	}
}
