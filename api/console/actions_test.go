package console_test

import (
	"fmt"
	"time"

	"github.com/chromedp/chromedp/kb"

	"footprints/internal/testkit/apitest"
)

func testDoubleClickOnUnblock(p page) {
	p.api.Must(204, "PUT", "/spaces/unblock/blocks/ann", "")
	p.api.Must(204, "PUT", "/spaces/unblock/blocks/ben", "")
	front := p.startProxy()
	p.Open(front.url + "#space=unblock")
	p.unlock()
	p.Click("#lists [value=blocks]")
	p.Expect(`document.querySelectorAll("#people li").length`, "2")
	first := p.Eval(`document.querySelector("#people .name").textContent`)

	button := p.centre("#people li button")
	p.clickAt(button, 1)
	p.Expect(`document.querySelectorAll("#people li").length`, "1") // the other person is now under the pointer
	p.clickAt(button, 2)
	p.pause()
	p.expectWrites(front, 1)
	p.says("#toast", "Unblocked "+first)

	p.Log("A click after a pause is meant.")
	p.clickAt(button, 1)
	p.Shows(names)
}

func testDoubleClickOnSend(p page) {
	front := p.startProxy()
	p.Open(front.url + "#space=send")
	p.unlock()
	p.Shows("#total", "0")
	button := p.centre("#test-send")
	p.clickAt(button, 1)
	p.Shows("#total", "1")
	p.clickAt(button, 2)
	p.pause()
	p.expectWrites(front, 1)
	p.says("#test-result", "ann")

	p.Log("Enter clicks with no pointer. Two such clicks count once too.")
	p.Eval(`[1, 2].map(() => document.querySelector("#test-send").click())`)
	p.Shows("#total", "2")
	p.pause()
	p.expectWrites(front, 2)
}

func testDoubleTap(p page) {
	p.addVisitors("tap", 10)
	p.UsePhone()
	p.openSpace("tap")
	const remove = `[aria-label="Remove 8"]`
	p.tapAt(p.centre(remove), time.Now())
	yes := p.centre("#confirm-yes")
	p.pause()
	p.Click("#confirm [autofocus]")
	p.Shows("#confirm-title")

	p.Log("Put the row's button where the question's will appear.")
	at := p.centre(remove)
	p.Eval(fmt.Sprintf(`document.querySelector('%s').style.translate = "%fpx %fpx"`, remove, yes.X-at.X, yes.Y-at.Y))
	first := time.Now().Add(time.Second)
	p.tapAt(yes, first)
	p.says("#confirm-title", "Remove 8?")
	p.tapAt(yes, first.Add(350*time.Millisecond))
	p.pause()
	p.says("#confirm-title", "Remove 8?")

	p.tapAt(yes, time.Now().Add(3*time.Second))
	p.says("#toast", "Removed 8 from tap")
}

func testBackDuringQuestion(p page) {
	p.api.Visit("second", "ann")
	p.openSpace("first")
	p.fill("#space-id", "second")
	p.Press("#space-id", kb.Enter)
	p.Click(`[aria-label="Remove ann"]`)
	p.says("#confirm-title", "Remove ann?")
	p.Eval("history.back()")
	p.Shows("#space-name, #confirm-title", "first")
	if ids := p.api.IDs("second"); ids != "ann" {
		p.Errorf("the space that was left lists %q", ids)
	}
}

func testMarkSeenAwayFromTheTop(p page) {
	p.addVisitors("seen", 12)
	p.openSpace("seen")
	p.Shows(firstName, "12")
	p.Click("#people .older")
	p.Shows(names, "2", "1")
	p.api.Visit("seen", "unshown")
	p.Shows("#unread", "13")
	p.Click("#mark-seen")
	p.says("#toast", "1 visitor stays unread")
	p.Shows("#unread", "1")

	p.Log("The list has gone to the top, where that visitor is, so the next click clears the badge.")
	p.Shows(firstName, "unshown")
	p.pause()
	p.Click("#lists [value=blocks]")
	p.Shows(names)
	p.Click("#mark-seen")
	p.Shows("#unread", "0")

	p.Log("A late visit is unread although it is dated before the mark, and a click clears that too.")
	late := map[string]any{"visitor_id": "late", "visited_at": time.Now().Add(-time.Minute)}
	p.api.Must(201, "POST", "/spaces/seen/visits", apitest.JSON(late))
	p.Click("#lists [value=visitors]")
	p.Shows("#unread, #people li:has(.new:not([hidden])) .name", "1", "late")
	p.Click("#mark-seen")
	p.Shows("#unread, #people .new", "0")
}

func testMarkSeenWithoutAList(p page) {
	p.addVisitors("unloaded", 2)
	front := p.startProxy()
	front.broken.Store("/visitors")
	p.Open(front.url + "#space=unloaded")
	p.unlock()
	p.Shows("#live", "Live")
	p.Click("#mark-seen")
	p.says("#toast", "Nobody was marked")
	p.expectWrites(front, 0)
	p.Shows("#unread", "2")
}

func testRefusal(p page) {
	p.addVisitors("full", 50)
	p.openSpace("full")
	p.Click("#test-send")
	p.says("#test-result", "Did not record a visit by ann: this space has had all the visits that its limit allows")
	p.says("#test-wait", "Try again in")

	p.Log("The refusal stays for the whole wait, and no longer.")
	const skip = `(now => Date.now = () => now() + %d * 1000)(Date.now)`
	p.Eval(fmt.Sprintf(skip, 500))
	p.Expect(`document.querySelector("#test-wait").textContent.match(/in (\d+) s/)[1] < 200`, "true")
	p.Eval(fmt.Sprintf(skip, 500))
	p.Shows("#test-wait", "You can try again now.")
}

func testAnonymousVisit(p page) {
	p.openSpace("anonymous")
	p.fill("#test-id", "")
	p.Click("#test-anonymous")
	p.Click("#test-send")
	p.Shows("#anonymous", "1 anonymous")
}
