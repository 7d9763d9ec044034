package console_test

import (
	"encoding/json"
	"strings"

	"github.com/chromedp/chromedp/kb"
)

func (p page) expectProfile(id, want string) {
	p.Helper()
	if got := p.api.Must(200, "GET", "/visitors/"+id, "").Body; got != want {
		p.Errorf("the profile is %s, want %s", got, want)
	}
}

func testProfile(p page) {
	p.api.Visit("host", "mia")
	p.openSpace("host")
	p.Click("#people .who")
	p.Shows("#member-id, #visited .name, #profile-save", "mia", "host", "Save profile")
	p.Expect("document.activeElement.localName", "main")

	p.Log("Data that cannot be saved as typed is refused, and stays in its field.")
	p.Press("#profile [name=data]", "{city: 1}")
	p.Click("#profile-save")
	p.says("#toast", "Could not save the profile of mia. The data is not JSON")
	p.fill("#profile [name=data]", "")
	p.Press("#profile [name=data]", `{"id": 9007199254740993}`)
	p.Click("#profile-save")
	p.says("#toast", "so large that a browser rounds it")
	p.expectProfile("mia", `{"visitor_id":"mia","state":"visible"}`)

	p.Log("Only the edited fields are sent, so a change by the site in the meantime stays.")
	p.fill("#profile [name=data]", "")
	p.api.Must(204, "PATCH", "/visitors/mia", `{"data":{"id":9007199254740993}}`)
	p.Click("#profile [value=hidden]")
	p.Press("#profile [name=name]", "<b>Mia</b>"+kb.Enter)
	p.Shows("#member-name, #member-state, #visited .name", "<b>Mia</b>", "Hidden", "host")
	p.expectProfile("mia", `{"visitor_id":"mia","name":"<b>Mia</b>","data":{"id":9007199254740993},"state":"hidden"}`)
	p.checkBothThemes()

	p.Click("#visited .who")
	p.says("#people .empty", "Nobody has come by")
	p.Eval("history.back()")
	p.Expect(`document.querySelector("#profile :checked").value`, "hidden")
	p.UsePhone()
	p.checkPhoneLayout()
}

func testExportAndErasure(p page) {
	p.api.Visit("cafe", "leo")
	p.api.Visit("leo", "guest")
	p.api.Must(204, "PATCH", "/visitors/leo", `{"name":"Leo","data":{"id":9007199254740993}}`)
	p.Open(p.api.URL + "/#member=leo")
	p.Shows("#member-name, #visited .name", "Leo", "cafe")

	file := p.download("#export", "footprints-leo.json")
	if !json.Valid([]byte(file)) || !strings.Contains(file, `"cafe"`) || !strings.Contains(file, "9007199254740993") {
		p.Errorf("the export is %s", file)
	}

	p.Click("#erase-visitor")
	p.says("#confirm-title", "Erase the visitor leo?")
	p.Click("#confirm-yes")
	p.Shows("#member-name, #visited :is(.name, .empty)", "No space lists this member.")
	p.Expect(`document.querySelector("#profile [name=name]").value`, "")
	if cafe, own := p.api.IDs("cafe"), p.api.IDs("leo"); cafe != "" || own != "guest" {
		p.Errorf("after erasing the visitor, cafe lists %q and leo lists %q", cafe, own)
	}

	p.Click("#erase-space")
	p.says("#confirm-title", "Erase the space leo?")
	p.Click("#confirm-yes")
	p.says("#toast", "Erased the space leo.")
	if own := p.api.IDs("leo"); own != "" {
		p.Errorf("the erased space lists %q", own)
	}
}
