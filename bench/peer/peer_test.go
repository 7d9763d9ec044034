package peer_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"footprints/bench/peer"
	"footprints/bench/stack"
	"footprints/internal/testkit/pgtest"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openPostgres(t *testing.T) *peer.Postgres {
	t.Helper()
	db, err := peer.OpenPostgres(t.Context(), pgtest.URL(t))
	must(t, err)
	t.Cleanup(db.Close)
	return db
}

func startValkey(t *testing.T) (socket string) {
	t.Helper()
	dir := t.TempDir()
	process, err := stack.StartValkey(t.Context(), dir)
	must(t, err)
	t.Cleanup(process.Kill)
	return filepath.Join(dir, stack.ValkeySocket)
}

// openValkey starts a new, empty Valkey in front of db.
func openValkey(t *testing.T, db *peer.Postgres, spaceLimit, visitorLimit int) *peer.Valkey {
	t.Helper()
	valkey, err := peer.OpenValkey(t.Context(), startValkey(t), db, spaceLimit, visitorLimit)
	must(t, err)
	t.Cleanup(valkey.Close)
	return valkey
}

func send(h http.Handler, method, path, body string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(method, path, strings.NewReader(body)))
	return w
}

// model is one space's visitors as "id name", newest first.
type model []string

// visit posts n random visits, singly and in batches, with revisits and changes of name.
func (m *model) visit(t *testing.T, h http.Handler, random *rand.Rand, n int) {
	t.Helper()
	for n > 0 {
		var items []string
		for range min(n, 1+random.IntN(2)*random.IntN(30)) {
			id, name := fmt.Sprint("v", random.IntN(150)), fmt.Sprint("name", random.IntN(2))
			*m = slices.DeleteFunc(*m, func(entry string) bool { return strings.HasPrefix(entry, id+" ") })
			*m = slices.Insert(*m, 0, id+" "+name)
			items = append(items, fmt.Sprintf(`{"space_id":"bob","visitor_id":%q,"visitor_name":%q}`, id, name))
		}
		path, body := "/spaces/bob/visits", items[0]
		if len(items) > 1 {
			path, body = "/visits", `{"visits":[`+strings.Join(items, ",")+`]}`
		}
		if answer := send(h, http.MethodPost, path, body).Body.String(); strings.Count(answer, `"recorded":true`) != len(items) {
			t.Fatalf("%d visits were answered with %s", len(items), answer)
		}
		n -= len(items)
	}
}

func (m *model) check(t *testing.T, h http.Handler) {
	t.Helper()
	var batch struct {
		Responses []struct {
			Body struct{ Visitors []peer.Entry }
		}
	}
	answer := send(h, http.MethodPost, "/batch", `{"requests":[{"path":"/spaces/bob/visitors?limit=20"},{"path":"/spaces/bob/visitors?limit=100"}]}`)
	must(t, json.Unmarshal(answer.Body.Bytes(), &batch))
	for i, limit := range []int{20, 100} {
		var page struct{ Visitors []peer.Entry }
		must(t, json.Unmarshal(send(h, http.MethodGet, fmt.Sprint("/spaces/bob/visitors?limit=", limit), "").Body.Bytes(), &page))
		if batched := batch.Responses[i].Body.Visitors; !slices.Equal(batched, page.Visitors) {
			t.Fatalf("the list is %v in a batch, and %v alone", batched, page.Visitors)
		}
		var got model
		for _, entry := range page.Visitors {
			got = append(got, entry.Visitor+" "+entry.Name)
		}
		if want := (*m)[:min(limit, len(*m))]; !slices.Equal(got, want) {
			t.Fatalf("the list is %q, want %q", got, want)
		}
	}
}

func TestLists(t *testing.T) {
	for name, store := range map[string]peer.Store{"postgres": openPostgres(t), "valkey": openValkey(t, openPostgres(t), 1e9, 1e9)} {
		t.Run(name, func(t *testing.T) {
			h, random, m := peer.Handler(store, time.Now), rand.New(rand.NewPCG(1, 2)), model{}
			for range 10 {
				m.check(t, h)
				m.visit(t, h, random, 60)
			}
		})
	}
}

func TestRefillKeepsUnflushedVisits(t *testing.T) {
	db, random, m := openPostgres(t), rand.New(rand.NewPCG(3, 4)), model{}
	first := openValkey(t, db, 1e9, 1e9)
	m.visit(t, peer.Handler(first, time.Now), random, 400)
	if first.Unflushed() == 0 {
		t.Fatal("nothing is reported unflushed before the flush")
	}
	must(t, first.Flush(t.Context()))
	if left := first.Unflushed(); left != 0 {
		t.Fatalf("%d bytes are reported unflushed after the flush", left)
	}
	m.check(t, peer.Handler(db, time.Now))

	cold := peer.Handler(openValkey(t, db, 1e9, 1e9), time.Now)
	m.visit(t, cold, random, 15)
	m.check(t, cold)
}

func TestLimits(t *testing.T) {
	start := time.Unix(1_800_000_000, 0)
	now := start
	h := peer.Handler(openValkey(t, openPostgres(t), 3, 2), func() time.Time { return now })
	for i, step := range []struct {
		second         int
		space, visitor string
		want           int
	}{
		{5, "bob", "ann", 201},
		{5, "bob", "ann", 201},
		{5, "bob", "ann", 429}, // the visitor's limit, and it uses none of the space's
		{30, "bob", "cy", 201},
		{30, "bob", "di", 429},
		{30, "eve", "ann", 201},
		{64, "bob", "di", 429}, // less than a window after the first two
		{66, "bob", "ann", 201},
		{66, "bob", "di", 201},
		{66, "bob", "flo", 429}, // the visit at 30 s still counts
	} {
		now = start.Add(time.Duration(step.second) * time.Second)
		if got := send(h, http.MethodPost, "/spaces/"+step.space+"/visits", `{"visitor_id":"`+step.visitor+`"}`).Code; got != step.want {
			t.Fatalf("step %d %+v: status %d", i, step, got)
		}
	}
}
