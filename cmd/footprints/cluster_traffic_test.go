package main_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"footprints/internal/testkit/apitest"
	"footprints/internal/testkit/proctest"
)

const trafficSpaces = 24

// fleetTraffic sends visits, batches and reads at a steady rate, and remembers every answer.
// Each visit has a visitor of its own.
type fleetTraffic struct {
	fleet   *fleet
	stop    func()
	running sync.WaitGroup

	mu       sync.Mutex
	visits   map[string]*sentVisit
	latest   map[string]*sentVisit // the last to be answered, by space
	missed   []*sentVisit          // by a read that began after they were answered
	failures []string
	answered int
}

type sentVisit struct {
	Space   string `json:"space_id,omitempty"`
	Visitor string `json:"visitor_id"`
	at      int64  // when recorded
	refused bool   // as opposed to unknown
}

func (f *fleet) startTraffic() *fleetTraffic {
	tr := &fleetTraffic{fleet: f, visits: map[string]*sentVisit{}, latest: map[string]*sentVisit{}}
	stopped := make(chan struct{})
	tr.stop = sync.OnceFunc(func() { close(stopped); tr.running.Wait() })
	f.t.Cleanup(tr.stop)
	tr.running.Go(func() {
		random := rand.New(rand.NewPCG(1, 2))
		for {
			select {
			case <-stopped:
				return
			case <-time.After(8 * time.Millisecond):
			}
			n, kind, space := f.pick(random.Int()), random.IntN(8), random.IntN(trafficSpaces)
			tr.running.Go(func() {
				defer n.inFlight.Done()
				switch {
				case kind < 3:
					tr.read(n.Client, trafficSpace(space))
				case kind == 3:
					tr.postBatch(n.Client, space)
				default:
					tr.post(n.Client, space)
				}
			})
		}
	})
	tr.flow()
	return tr
}

func trafficSpace(number int) string { return "room" + strconv.Itoa(number%trafficSpaces) }

// flow waits until each space has had a few more visits recorded.
func (tr *fleetTraffic) flow() {
	tr.fleet.t.Helper()
	since := time.Now().UnixMilli()
	proctest.Eventually(tr.fleet.t, "a new visit to every space", func() bool {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		for space := range trafficSpaces {
			if v := tr.latest[trafficSpace(space)]; v == nil || v.at <= since {
				return false
			}
		}
		return true
	})
}

func (tr *fleetTraffic) newVisit(space int) *sentVisit {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	v := &sentVisit{Space: trafficSpace(space), Visitor: fmt.Sprintf("guest%07d", len(tr.visits))}
	tr.visits[v.Visitor] = v
	return v
}

type visitAnswer struct {
	At     int64 `json:"visited_at"`
	Reason string
}

// try decodes the answer if it has the wanted status, and otherwise notes a failure.
func (tr *fleetTraffic) try(c apitest.Client, method, path, body string, want int, into any) (status int) {
	answer, err := c.Try(method, path, body)
	if err == nil && answer.Status == want {
		err = json.Unmarshal([]byte(answer.Body), into)
	}
	if err != nil || answer.Status != want || strings.Contains(answer.Body, `"recorded":false`) {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		tr.failures = append(tr.failures, fmt.Sprintf("%s %s %s: %d %s %v", time.Now().Format(time.TimeOnly+".000"), method, path, answer.Status, answer.Body, err))
	}
	return answer.Status
}

func (tr *fleetTraffic) note(v *sentVisit, at int64, refused bool) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if v.at, v.refused = at, refused; at != 0 {
		tr.latest[v.Space] = v
		tr.answered++
	}
}

func (tr *fleetTraffic) post(c apitest.Client, space int) {
	v := tr.newVisit(space)
	var answer visitAnswer
	status := tr.try(c, "POST", apitest.Space(v.Space)+"/visits", apitest.JSON(sentVisit{Visitor: v.Visitor}), http.StatusCreated, &answer)
	tr.note(v, answer.At, status == http.StatusServiceUnavailable)
}

func (tr *fleetTraffic) postBatch(c apitest.Client, firstSpace int) {
	visits := make([]*sentVisit, 8)
	for i := range visits {
		visits[i] = tr.newVisit(firstSpace + i)
	}
	var answer struct{ Results []visitAnswer }
	tr.try(c, "POST", "/visits", apitest.JSON(map[string]any{"visits": visits}), http.StatusOK, &answer)
	for i, result := range answer.Results {
		tr.note(visits[i], result.At, result.Reason == "unavailable")
	}
}

func (tr *fleetTraffic) read(c apitest.Client, space string) {
	tr.mu.Lock()
	due := tr.latest[space]
	tr.mu.Unlock()
	var page struct {
		Visitors []apitest.Entry
		Next     string `json:"next_cursor"`
	}
	if tr.try(c, "GET", apitest.Space(space)+"/visitors", "", http.StatusOK, &page) != http.StatusOK || due == nil {
		return
	}
	pushedOff := page.Next != "" && page.Visitors[len(page.Visitors)-1].At >= due.at
	if !pushedOff && !slices.ContainsFunc(page.Visitors, func(e apitest.Entry) bool { return e.ID == due.Visitor }) {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		tr.missed = append(tr.missed, due)
	}
}

// finish stops the traffic, and checks that each recorded visit is there once, and no refused one at all.
// Reads must have shown every visit answered before them.
func (tr *fleetTraffic) finish() {
	t := tr.fleet.t
	t.Helper()
	tr.stop()
	c := tr.fleet.rotation[0].Client
	proctest.Eventually(t, "an export, which has every node flush", func() bool {
		return c.Do("GET", "/visitors/nobody/export", "").Status == http.StatusOK
	})
	found := 0
	for number := range trafficSpaces {
		space := trafficSpace(number)
		entries := c.Visitors(space, "limit=100&include=visit_count")
		for _, e := range entries {
			switch v := tr.visits[e.ID]; {
			case v == nil || v.Space != space || v.refused || e.Count != 1 || v.at != 0 && v.at != e.At:
				t.Errorf("%s lists %+v for the visit %+v", space, e, v)
			case v.at != 0:
				found++
			}
		}
		if total := c.Stats(space).Total; total != int64(len(entries)) {
			t.Errorf("%s counts %d visits, and lists %d", space, total, len(entries))
		}
	}
	if found != tr.answered {
		t.Errorf("%d visits were recorded, and %d of them are listed", tr.answered, found)
	}
	for _, v := range tr.missed {
		t.Errorf("a read missed %+v, which had been answered", v)
	}
}
