package console_test

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"footprints/internal/testkit/apitest"
	"footprints/internal/testkit/browsertest"
	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
)

const (
	markup    = `<img src=x onerror="document.title='run'"><b>Eve</b> &amp; </li><script>alert(1)</script>`
	names     = "#people .name"
	firstName = "#people li:first-child .name"
)

// The tests share one browser and two servers, so each uses ids of its own.
func TestConsole(t *testing.T) {
	browser := browsertest.Start(t)
	run := func(api apitest.Client, tests map[string]func(page)) {
		for name, test := range tests {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				own := api
				own.T = t
				test(page{browser.NewTab(t), own})
			})
		}
	}

	keyless := proctest.Start(t, "--database-url", pgtest.URL(t), "--space-limit", "50", "--limit-window", "10m")
	run(apitest.New(t, keyless.URL), map[string]func(page){
		"a session":             testSession,
		"double tap":            testDoubleTap,
		"back during question":  testBackDuringQuestion,
		"mark seen elsewhere":   testMarkSeenAwayFromTheTop,
		"postgres down":         testPostgresDown,
		"server down":           testServerDown,
		"server hung":           testServerHung,
		"six tabs":              testSixTabs,
		"paging":                testPaging,
		"focus after a removal": testFocusAfterRemoval,
		"phone":                 testPhone,
		"accessibility":         testAccessibility,
		"refusal":               testRefusal,
		"anonymous visit":       testAnonymousVisit,
		"profile":               testProfile,
		"export and erasure":    testExportAndErasure,
		"trend":                 testTrend,
		"row details":           testRowDetails,
		"blanks":                testBlanks,
	})

	// Only a server with keys answers through a proxy.
	keyed := proctest.Start(t, "--database-url", pgtest.URL(t),
		"--api-key", fullKey, "--app-key", appKey, "--read-key", readKey, "--record-key", recordKey)
	run(apitest.New(t, keyed.URL).With("Authorization", "Bearer "+fullKey), map[string]func(page){
		"keys":                 testKeys,
		"key during an outage": testKeyDuringOutage,
		"double click unblock": testDoubleClickOnUnblock,
		"double click send":    testDoubleClickOnSend,
		"mark seen unloaded":   testMarkSeenWithoutAList,
	})
}

func testSession(p page) {
	const space = "a/b <i>#"
	if policy := p.api.Must(200, "GET", "/", "").Header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") {
		p.Errorf("the policy is %q", policy)
	}

	p.Open(p.api.URL)
	p.Shows("#welcome h1", "See who came by")
	p.Shows("#health, #server .share", "Healthy", "256 partitions")
	p.Press("#space-id", space+kb.Enter)
	p.Shows("#space-name, #live, #total", space, "Live", "0")

	p.Log("Visitors arrive live, and their text stays text.")
	p.api.Must(201, "POST", apitest.Space(space)+"/visits", apitest.JSON(map[string]string{"visitor_id": "<eve>/?", "visitor_name": markup}))
	p.Shows("#people :is(.name, .id)", markup, "<eve>/?")
	p.Press("#test-name", "Ann"+kb.Enter)
	p.Shows(names, "Ann", markup)
	p.Expect(`document.querySelectorAll("#space :is(img, b, i, script)").length`, "0")
	p.Shows("#total, #unread, #window-text", "2", "2", "2 of 50 visits in the last 600 s")
	p.says("#reading", "2 visits in this range")
	p.Click("#mark-seen")
	p.Shows("#unread, #people .new", "0")

	p.Log("The chart follows its range and the arrow keys.")
	p.Click("#ranges [value=hour]")
	p.Expect(`document.querySelectorAll("#bars span").length`, "60")
	p.Press("#bars", kb.Home)
	p.Shows("#reading strong", "0 visits")

	p.Log("Nothing is removed without a yes.")
	p.Click(`[aria-label="Remove Ann"]`)
	p.Click("#confirm [autofocus]")
	p.Press("#people li:last-child button:last-child", kb.Enter)
	p.Shows("#confirm-title", "Block \u2068"+markup+" (<eve>/?)\u2069?")
	p.Click("#confirm-yes")
	p.Shows(names, "Ann")
	p.Click("#lists [value=blocks]")
	p.Shows(names, "<eve>/?")
	p.Click("#people li button")
	p.Shows("#people .empty", "Nobody is blocked.")
}
