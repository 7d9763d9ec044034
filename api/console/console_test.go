package console_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"footprints/internal/testkit/apitest"
	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
)

const (
	markup = `<img src=x onerror="document.title='run'"><b>Eve</b> &amp; </li><script>alert(1)</script>`
	names  = "#rows .name"
)

func TestConsole(t *testing.T) {
	tab := newBrowser(t)
	for name, test := range map[string]func(browser){"a session": testSession, "keys": testKeys} {
		t.Run(name, func(t *testing.T) { test(browser{t, tab.ctx}) })
	}
}

func testSession(b browser) {
	args := []string{"--database-url", pgtest.URL(b), "--data-dir", b.TempDir(), "--listen", proctest.FreeAddr(b), "--space-limit", "50", "--limit-window", "10m"}
	server := proctest.Start(b, args...)
	api, space := apitest.New(b, server.URL), "a/b <i>#"
	if policy := api.Must(200, "GET", "/", "").Header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") {
		b.Errorf("the policy is %q", policy)
	}

	b.open(server.URL)
	b.shows("#welcome h1", "See who came by")
	b.shows("#health, #members .share", "Healthy", "256 partitions")
	b.press("#space-id", space+kb.Enter)
	b.shows("#space-name, #live, #total", space, "Live", "0")

	b.Log("Visitors arrive live, and their text stays text.")
	api.Must(201, "POST", apitest.Space(space)+"/visits", apitest.JSON(map[string]string{"visitor_id": "<eve>/?", "visitor_name": markup}))
	b.shows("#rows bdi", markup, "<eve>/?")
	b.press("#test-name", "Ann"+kb.Enter)
	b.shows(names, "Ann", markup)
	b.expect(`document.querySelectorAll("#space :is(img, b, i, script)").length`, "0")
	b.shows("#total, #unread, #reading, #window-text", "2", "2", "2 visits in this range", "2 of 50 visits in the last 600 s")
	b.click("#mark-seen")
	b.shows("#unread, #rows .new", "0")

	b.Log("The chart follows its range and the arrow keys.")
	b.click("#ranges [value=hour]")
	b.expect(`document.querySelectorAll("#bars span").length`, "60")
	b.press("#bars", kb.Home)
	b.shows("#reading strong", "0 visits")

	b.Log("A phone's screen holds the page.")
	run(b, "narrow the window", chromedp.EmulateViewport(340, 700))
	b.expect(`document.documentElement.scrollWidth <= innerWidth`, "true")
	run(b, "widen the window", chromedp.ResetViewport())

	b.Log("Nothing is removed without a yes.")
	b.click(`[aria-label="Remove Ann"]`)
	b.click("#confirm [autofocus]")
	b.press("#rows li:last-child button:last-child", kb.Enter)
	b.shows("#confirm-title", "Block \u2068"+markup+" (<eve>/?)\u2069?")
	b.click("#confirm-yes")
	b.shows(names, "Ann")
	b.expect("document.activeElement.id", "people-title")
	b.click(`[aria-label="Remove Ann"]`)
	b.click("#confirm-yes")
	b.shows(names)
	b.click("#lists [value=blocks]")
	b.shows(names, "<eve>/?")
	b.click("#rows button")
	b.shows("#empty", "Nobody is blocked.")
	b.click("#lists [value=visitors]")

	b.Log("The stream comes back after a restart, and the list pages.")
	server.Stop()
	b.shows("#live", "Reconnecting")
	proctest.Start(b, args...)
	b.shows("#live", "Live")
	for i := range 12 {
		api.Visit(space, fmt.Sprint(i))
	}
	b.shows("#rows li:first-child .name", "11")
	b.click("#older")
	b.shows(names, "1", "0")
	b.click("#newer")
	b.shows("#rows li:first-child .name", "11")

	b.Log("An id that a browser would turn into another route is refused.")
	api.Visit(space, "..")
	b.click(`[aria-label="Remove .."]`)
	b.expect(`document.querySelector("#toast").textContent.includes("steps in a path")`, "true")
}

func testKeys(b browser) {
	const full, read, record = "full-key-for-tests", "read-key-for-tests", "record-key-for-tests"
	server := proctest.Start(b, "--database-url", pgtest.URL(b), "--api-key", full, "--read-key", read, "--record-key", record)
	api := apitest.New(b, server.URL).With("Authorization", "Bearer "+full)

	b.open(server.URL + "/#space=bob")
	b.shows("#key-title, #space h1", "This server needs a key")
	b.press("#key", "wrong"+kb.Enter)
	b.shows("#key-error", "The server does not know that key.")
	b.press("#key", record+kb.Enter)
	b.shows("#key-error", "That key can only record visits. Use a read key or a full key.")

	b.press("#key", read+kb.Enter)
	b.shows("#read-only, #live", "Read-only key", "Live")
	api.Visit("bob", "cal")
	b.shows(names, "cal")
	b.shows("#rows button, #mark-seen:enabled, #test-send:enabled")

	b.click("#forget-key")
	b.shows("#key-title, "+names, "This server needs a key")
	b.press("#key", full+kb.Enter)
	b.click("#test-send")
	b.shows(names, "ann", "cal")
	b.expect(`[location.href, ...performance.getEntriesByType("resource").map(e => e.name)].filter(url => url.includes("key-for") || !url.startsWith(origin))`, "")
	b.expect("localStorage.length + document.cookie.length", "0")
}
