package console_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"footprints/internal/testkit/apitest"
	"footprints/internal/testkit/browsertest"
	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
)

const (
	markup = `<img src=x onerror="document.title='run'"><b>Eve</b> &amp; </li><script>alert(1)</script>`
	names  = "#rows .name"
)

func TestConsole(t *testing.T) {
	browser := browsertest.Start(t)
	for name, test := range map[string]func(browsertest.Tab){"a session": testSession, "keys": testKeys} {
		t.Run(name, func(t *testing.T) { test(browser.NewTab(t)) })
	}
}

func testSession(b browsertest.Tab) {
	args := []string{"--database-url", pgtest.URL(b), "--data-dir", b.TempDir(), "--listen", proctest.FreeAddr(b), "--space-limit", "50", "--limit-window", "10m"}
	server := proctest.Start(b, args...)
	api, space := apitest.New(b, server.URL), "a/b <i>#"
	if policy := api.Must(200, "GET", "/", "").Header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") {
		b.Errorf("the policy is %q", policy)
	}

	b.Open(server.URL)
	b.Shows("#welcome h1", "See who came by")
	b.Shows("#health, #members .share", "Healthy", "256 partitions")
	b.Press("#space-id", space+kb.Enter)
	b.Shows("#space-name, #live, #total", space, "Live", "0")

	b.Log("Visitors arrive live, and their text stays text.")
	api.Must(201, "POST", apitest.Space(space)+"/visits", apitest.JSON(map[string]string{"visitor_id": "<eve>/?", "visitor_name": markup}))
	b.Shows("#rows bdi", markup, "<eve>/?")
	b.Press("#test-name", "Ann"+kb.Enter)
	b.Shows(names, "Ann", markup)
	b.Expect(`document.querySelectorAll("#space :is(img, b, i, script)").length`, "0")
	b.Shows("#total, #unread, #reading, #window-text", "2", "2", "2 visits in this range", "2 of 50 visits in the last 600 s")
	b.Click("#mark-seen")
	b.Shows("#unread, #rows .new", "0")

	b.Log("The chart follows its range and the arrow keys.")
	b.Click("#ranges [value=hour]")
	b.Expect(`document.querySelectorAll("#bars span").length`, "60")
	b.Press("#bars", kb.Home)
	b.Shows("#reading strong", "0 visits")

	b.Log("A phone's screen holds the page.")
	browsertest.Run(b, "narrow the window", chromedp.EmulateViewport(340, 700))
	b.Expect(`document.documentElement.scrollWidth <= innerWidth`, "true")
	browsertest.Run(b, "widen the window", chromedp.ResetViewport())

	b.Log("Nothing is removed without a yes.")
	b.Click(`[aria-label="Remove Ann"]`)
	b.Click("#confirm [autofocus]")
	b.Press("#rows li:last-child button:last-child", kb.Enter)
	b.Shows("#confirm-title", "Block \u2068"+markup+" (<eve>/?)\u2069?")
	b.Click("#confirm-yes")
	b.Shows(names, "Ann")
	b.Expect("document.activeElement.id", "people-title")
	b.Click(`[aria-label="Remove Ann"]`)
	b.Click("#confirm-yes")
	b.Shows(names)
	b.Click("#lists [value=blocks]")
	b.Shows(names, "<eve>/?")
	b.Click("#rows button")
	b.Shows("#empty", "Nobody is blocked.")
	b.Click("#lists [value=visitors]")

	b.Log("The stream comes back after a restart, and the list pages.")
	server.Stop()
	b.Shows("#live", "Reconnecting")
	proctest.Start(b, args...)
	b.Shows("#live", "Live")
	for i := range 12 {
		api.Visit(space, fmt.Sprint(i))
	}
	b.Shows("#rows li:first-child .name", "11")
	b.Click("#older")
	b.Shows(names, "1", "0")
	b.Click("#newer")
	b.Shows("#rows li:first-child .name", "11")

	b.Log("An id that a browser would turn into another route is refused.")
	api.Visit(space, "..")
	b.Click(`[aria-label="Remove .."]`)
	b.Expect(`document.querySelector("#toast").textContent.includes("steps in a path")`, "true")
}

func testKeys(b browsertest.Tab) {
	const full, read, record = "full-key-for-tests", "read-key-for-tests", "record-key-for-tests"
	server := proctest.Start(b, "--database-url", pgtest.URL(b), "--api-key", full, "--read-key", read, "--record-key", record)
	api := apitest.New(b, server.URL).With("Authorization", "Bearer "+full)

	b.Open(server.URL + "/#space=bob")
	b.Shows("#key-title, #space h1", "This server needs a key")
	b.Press("#key", "wrong"+kb.Enter)
	b.Shows("#key-error", "The server does not know that key.")
	b.Press("#key", record+kb.Enter)
	b.Shows("#key-error", "That key can only record visits. Use a read key or a full key.")

	b.Press("#key", read+kb.Enter)
	b.Shows("#read-only, #live", "Read-only key", "Live")
	api.Visit("bob", "cal")
	b.Shows(names, "cal")
	b.Shows("#rows button, #mark-seen:enabled, #test-send:enabled")

	b.Click("#forget-key")
	b.Shows("#key-title, "+names, "This server needs a key")
	b.Press("#key", full+kb.Enter)
	b.Click("#test-send")
	b.Shows(names, "ann", "cal")
	b.Expect(`[location.href, ...performance.getEntriesByType("resource").map(e => e.name)].filter(url => url.includes("key-for") || !url.startsWith(origin))`, "")
	b.Expect("localStorage.length + document.cookie.length", "0")
}
