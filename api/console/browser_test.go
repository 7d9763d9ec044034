package console_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"footprints/internal/testkit/apitest"
	"footprints/internal/testkit/browsertest"
	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

// page is a browser tab, and a client of the server that it shows.
type page struct {
	browsertest.Tab
	api apitest.Client
}

// openSpace waits for the stream too, so that the test's next visit arrives live.
func (p page) openSpace(id string) {
	p.Helper()
	p.Open(p.api.URL + "/#space=" + url.QueryEscape(id))
	p.Shows("#live", "Live")
}

// addVisitors records visits by "1" up to the given number, who is the newest.
func (p page) addVisitors(space string, count int) {
	p.Helper()
	start := time.Now().Add(-time.Hour).UnixMilli()
	visits := make([]map[string]any, count)
	for i := range visits {
		visits[i] = map[string]any{"space_id": space, "visitor_id": fmt.Sprint(i + 1), "visited_at": start + int64(i)}
	}
	p.api.Must(200, "POST", "/visits", apitest.JSON(map[string]any{"visits": visits}))
}

// says waits until an element is visible and its text contains this. The marks that isolate a name's direction are left out.
func (p page) says(selector, text string) {
	p.Helper()
	const script = `[...document.querySelectorAll(%s)].filter(e => e.checkVisibility())
		.map(e => e.textContent.replace(/[\u2068\u2069]/g, "")).map(text => text.includes(%s) || text)[0]`
	p.Expect(fmt.Sprintf(script, apitest.JSON(selector), apitest.JSON(text)), "true")
}

// fill replaces the text of a field.
func (p page) fill(selector, text string) {
	p.Helper()
	p.Eval(fmt.Sprintf(`document.querySelector(%s).value = %s`, apitest.JSON(selector), apitest.JSON(text)))
}

// download clicks a control, and gives the contents of the file that the browser saves.
func (p page) download(selector, name string) string {
	p.Helper()
	folder := p.TempDir()
	browsertest.Run(p.Tab, "allow downloads", chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.CallBrowser(ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{
			Behavior: "allow", DownloadPath: folder, BrowserContextID: chromedp.FromContext(ctx).BrowserContextID,
		})
		return err
	}))
	p.Click(selector)
	var contents []byte
	proctest.Eventually(p, "the download of "+name, func() bool {
		contents, _ = os.ReadFile(filepath.Join(folder, name))
		return len(contents) > 0
	})
	return string(contents)
}

type point struct{ X, Y float64 }

// centre scrolls an element into view, and gives its middle.
func (p page) centre(selector string) point {
	p.Helper()
	browsertest.Run(p.Tab, "scroll to "+selector, chromedp.ScrollIntoView(chromedp.CSS(selector), chromedp.NodeVisible))
	const script = `(box => ({X: box.x + box.width / 2, Y: box.y + box.height / 2}))(document.querySelector(%s).getBoundingClientRect())`
	return browsertest.Run(p.Tab, "find "+selector, chromedp.Evaluate[point](fmt.Sprintf(script, apitest.JSON(selector))))
}

// clickAt clicks whatever is there. A count of 2 makes it the second half of a double click.
func (p page) clickAt(at point, count int) {
	p.Helper()
	browsertest.Run(p.Tab, "click", chromedp.MouseClickXY(at.X, at.Y, chromedp.ClickCount(count)))
}

// tapAt taps with the given time on the event, so that a double tap stays one on a slow machine.
func (p page) tapAt(at point, when time.Time) {
	p.Helper()
	stamp := input.TimeSinceEpoch(float64(when.UnixMilli()) / 1000)
	browsertest.Run(p.Tab, "tap", chromedp.Func(func(ctx context.Context, target *chromedp.Target) error {
		touch := input.DispatchTouchEventParams{Type: input.DispatchTouchEventTypeTouchStart, TouchPoints: []*input.TouchPoint{{X: at.X, Y: at.Y}}, Timestamp: stamp}
		if _, err := cdp.Call(ctx, target, input.DispatchTouchEvent, touch); err != nil {
			return err
		}
		touch.Type, touch.TouchPoints = input.DispatchTouchEventTypeTouchEnd, []*input.TouchPoint{}
		_, err := cdp.Call(ctx, target, input.DispatchTouchEvent, touch)
		return err
	}))
}

// pause waits out the time in which the console takes a second click for a repeat of the first.
func (p page) pause() { time.Sleep(600 * time.Millisecond) }

// proxy serves the console under a path prefix, counts its writes, and can fail chosen requests.
type proxy struct {
	url    string
	writes atomic.Int32
	broken atomic.Value // a string: paths that end with it get a 502
}

func (p page) startProxy() *proxy {
	target, err := url.Parse(p.api.URL)
	if err != nil {
		p.Fatal(err)
	}
	front, forward := &proxy{}, httputil.NewSingleHostReverseProxy(target)
	forward.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewServer(http.StripPrefix("/prefix", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if suffix, _ := front.broken.Load().(string); suffix != "" && strings.HasSuffix(r.URL.Path, suffix) {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		if r.Method != http.MethodGet {
			front.writes.Add(1)
		}
		forward.ServeHTTP(w, r)
	})))
	p.Cleanup(func() {
		p.Open("about:blank") // ends the event stream, which Close would wait for
		server.CloseClientConnections()
		server.Close()
	})
	front.url = server.URL + "/prefix/"
	return front
}

func (p page) expectWrites(front *proxy, want int32) {
	p.Helper()
	if got := front.writes.Load(); got != want {
		p.Errorf("the console sent %d writes, want %d", got, want)
	}
}
