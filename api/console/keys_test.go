package console_test

import "github.com/chromedp/chromedp/kb"

const (
	fullKey   = "full-key-for-tests"
	appKey    = "app-key-for-tests"
	readKey   = "read-key-for-tests"
	recordKey = "record-key-for-tests"

	writeControls  = "#people li button, #mark-seen:enabled, #test-send:enabled"
	memberControls = "#member :is(#profile, #privacy) button:enabled"
)

// unlock answers the key prompt with the full key.
func (p page) unlock() {
	p.Helper()
	p.Shows("#key-title", "This server needs a key")
	p.Press("#key", fullKey+kb.Enter)
	p.Shows("#key-title")
}

func testKeys(p page) {
	p.Open(p.api.URL + "/#space=bob")
	p.Shows("#key-title, #space h1", "This server needs a key")
	p.Press("#key", "wrong"+kb.Enter)
	p.Shows("#key-error", "The server does not know that key.")
	p.CheckAccessibility()
	p.Press("#key", recordKey+kb.Enter)
	p.says("#key-error", "That key can only record visits.")

	p.Press("#key", readKey+kb.Enter)
	p.Shows("#key-kind, #live", "Read-only key", "Live")
	p.api.Visit("bob", "cal")
	p.Shows(names, "cal")
	p.Shows(writeControls)

	p.Click("#forget-key")
	p.Shows("#key-title, "+names, "This server needs a key")
	p.Press("#key", appKey+kb.Enter)
	p.Shows("#key-kind", "App key")
	p.Click("#test-send")
	p.Shows(names, "ann", "cal")
	p.Click("#to-member")
	p.Shows(memberControls, "Save profile")

	p.Click("#forget-key")
	p.unlock()
	p.Shows("#key-kind, "+memberControls, "Save profile", "Export", "Erase visitor", "Erase their space")
	p.Expect(`[location.href, ...performance.getEntriesByType("resource").map(e => e.name)].filter(url => url.includes("key-for") || !url.startsWith(origin))`, "")
	p.Expect("localStorage.length + document.cookie.length", "0")
}

func testKeyDuringOutage(p page) {
	p.api.Visit("outage", "cal")
	front := p.startProxy()
	p.Open(front.url + "#space=outage")
	p.Shows("#key-title", "This server needs a key")

	front.broken.Store("/status")
	p.Press("#key", readKey+kb.Enter)
	p.says("#key-error", "could not be checked")
	p.Shows("#space h1")
	p.Expect("sessionStorage.length", "0")

	front.broken.Store("")
	p.Shows("#key-kind, "+names, "Read-only key", "cal")
	p.Shows(writeControls)
}
