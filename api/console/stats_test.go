package console_test

import (
	"time"

	"github.com/chromedp/chromedp/kb"

	"footprints/internal/testkit/apitest"
)

func testTrend(p page) {
	const day = 24 * time.Hour
	for _, visit := range []struct {
		visitor string
		age     time.Duration
	}{{"old", 200 * day}, {"ann", 40 * day}, {"ben", 40 * day}, {"ann", 0}, {"ann", 0}} {
		p.api.Must(201, "POST", "/spaces/trend/visits", apitest.JSON(map[string]any{"visitor_id": visit.visitor, "visited_at": time.Now().Add(-visit.age)}))
	}
	p.openSpace("trend")
	p.Shows("#reading", "2 visits in this range · 1 visitor")

	p.Click("#ranges [value=quarter]")
	p.Shows("#reading", "4 visits in this range · 2 visitors")
	p.Press("#bars", kb.Home)
	p.says("#reading", "0 visits in the week of")

	p.Log("Visitors are not known for a whole year, and are left out.")
	p.Click("#ranges [value=year]")
	p.Shows("#reading", "5 visits in this range")
	p.Expect(`document.querySelectorAll("#bars span").length`, "12")
}

func testRowDetails(p page) {
	avatars := map[string]any{
		"image": p.api.URL + "/console/icon.svg", "missing": p.api.URL + "/console/none.png",
		"script": "javascript:alert(1)", "inline": "data:image/svg+xml,<svg/>", "relative": "console/icon.svg", "number": 7,
	}
	for id, avatar := range avatars {
		p.api.Must(204, "PATCH", "/visitors/"+id, apitest.JSON(map[string]any{"data": map[string]any{"avatar": avatar}}))
		p.api.Visit("details", id)
	}
	p.api.Visit("image", "details")
	p.openSpace("details")
	p.Shows("#people li:has(.mutual:not([hidden])) .name", "image")
	p.Expect(`[...document.querySelectorAll("#people img")].map(image => image.naturalWidth > 0 && image.src)`, p.api.URL+"/console/icon.svg")

	p.Press("#test-source", "<b>search</b>"+kb.Enter)
	p.Shows("#people .source", "<b>search</b>")
}
