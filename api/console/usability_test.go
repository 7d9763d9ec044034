package console_test

import (
	"context"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"footprints/internal/testkit/browsertest"
)

func testPaging(p page) {
	p.addVisitors("paging", 45)
	p.openSpace("paging")
	p.Shows(firstName, "45")
	p.Eval(`[1, 2, 3].map(() => document.querySelector("#people .older").click())`)
	p.Shows(firstName+", #people .page", "15", "Page 4")

	p.Log("Clicks past the end stop at the last page.")
	p.Eval(`[1, 2, 3].map(() => document.querySelector("#people .older").click())`)
	p.Shows(firstName+", #people .page", "5", "Page 5")
	p.Click("#people .newer")
	p.Shows(firstName, "15")
	p.Click("#people .newest")
	p.Shows(firstName+", #people .page", "45", "Page 1")
}

func testFocusAfterRemoval(p page) {
	p.addVisitors("focus", 3)
	p.openSpace("focus")
	const focused = `document.activeElement.closest("li")?.querySelector(".name").textContent ?? document.activeElement.id`
	for _, step := range []struct{ removed, focused string }{{"2", "1"}, {"1", "3"}, {"3", "people-title"}} {
		p.Press(`[aria-label="Remove `+step.removed+`"]`, kb.Enter)
		p.Press("#confirm-yes", kb.Enter)
		p.says("#toast", "Removed")
		p.Expect(focused, step.focused)
	}
}

// checkPhoneLayout wants every control to suit a finger, and the page to fit the screen.
func (p page) checkPhoneLayout() {
	p.Helper()
	p.Expect(`[...document.querySelectorAll("button, a, input:not(label > *), label")]
		.filter(e => e.checkVisibility() && Math.min(e.offsetHeight, e.offsetWidth) < 44).map(e => e.outerHTML)`, "")
	p.Expect(`document.documentElement.scrollWidth`, "360")
}

func testPhone(p page) {
	p.addVisitors("phone", 11)
	p.api.Must(201, "POST", "/spaces/phone/visits", `{"visitor_id": "an-id-that-is-much-too-long-for-a-row-on-a-phone", "visitor_name": "A name that is too long for a row too"}`)
	p.UsePhone()
	p.openSpace("phone")
	p.says(firstName, "A name")
	p.checkPhoneLayout()
}

// checkBothThemes runs the accessibility check in light and in dark colours.
func (p page) checkBothThemes() {
	p.Helper()
	for _, theme := range []string{"dark", "light"} {
		browsertest.Run(p.Tab, "change the theme", chromedp.Func(func(ctx context.Context, target *chromedp.Target) error {
			features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}}
			_, err := cdp.Call(ctx, target, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
			return err
		}))
		p.CheckAccessibility()
	}
}

func testAccessibility(p page) {
	p.Open(p.api.URL)
	p.Shows("#health", "Healthy")
	p.CheckAccessibility()

	p.addVisitors("axe", 2)
	p.openSpace("axe")
	p.Click("#test-send")
	p.Shows(names, "ann", "2", "1")
	p.checkBothThemes()

	p.Click(`[aria-label="Block ann"]`)
	p.says("#confirm-title", "Block ann?")
	p.CheckAccessibility()
}

func testBlanks(p page) {
	p.api.Must(201, "POST", "/spaces/blank%20/visits", `{"visitor_id": "ann", "visitor_name": "   "}`)
	p.openSpace("blank ")
	p.Shows("#space-name", "blank␣")
	p.Shows("#people :is(.avatar, .name, .id)", "A", "␣␣␣", "ann")
	p.says("#id-hint", "begins or ends with a blank")
	p.Click("#id-hint a")
	p.Shows("#space-name, #id-hint", "blank")
}
