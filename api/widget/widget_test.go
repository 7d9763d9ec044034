package widget_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"footprints/client"
	"footprints/internal/testkit/apitest"
	"footprints/internal/testkit/browsertest"
	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

const (
	key    = "a-full-key-for-the-widget"
	secret = "a-secret-of-at-least-32-bytes-for-the-widget"

	element = `document.querySelector("footprints-visitors")`
	root    = element + ".shadowRoot"
)

// page is a tab on a site of another origin than the server's, and the backend's way to the API.
type page struct {
	browsertest.Tab
	api  apitest.Client
	site string
}

func token(t testing.TB, member string, lifetime time.Duration, scopes ...string) string {
	t.Helper()
	text, err := client.SignToken(secret, member, lifetime, scopes...)
	if err != nil {
		t.Error(err)
	}
	return text
}

// startSite serves a page whose element has the attributes in the query, under a strict Content-Security-Policy.
// The first token from /token lasts three seconds.
func startSite(t *testing.T, server string) string {
	var tokens atomic.Int32
	mux := http.NewServeMux()
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", fmt.Sprintf(
			"default-src 'none'; script-src %s; connect-src %[1]s 'self'; img-src 'self'; require-trusted-types-for 'script'", server))
		fmt.Fprintf(w, `<!doctype html><html lang="en"><meta charset="utf-8"><title>A site</title><script src="%s/widget.js"></script>
			<main><h1>A site</h1><footprints-visitors %s></footprints-visitors></main>`, server, r.FormValue("attributes"))
	})
	mux.HandleFunc("/token", func(w http.ResponseWriter, _ *http.Request) {
		lifetime := time.Hour
		if tokens.Add(1) == 1 {
			lifetime = 3 * time.Second
		}
		_, _ = io.WriteString(w, token(t, "renewed", lifetime, client.ScopeRead))
	})
	mux.HandleFunc("/tokens", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, tokens.Load()) })
	mux.HandleFunc("/avatar.svg", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "image/svg+xml")
		_, _ = io.WriteString(w, `<svg xmlns="http://www.w3.org/2000/svg" width="8" height="8"/>`)
	})
	site := httptest.NewServer(mux)
	t.Cleanup(site.Close)
	return site.URL
}

func (p page) open(attributes string) {
	p.Helper()
	p.Open(p.site + "/?attributes=" + url.QueryEscape(attributes))
}

func (p page) openAs(member, attributes string, scopes ...string) {
	p.Helper()
	p.open(fmt.Sprintf(`space="%s" token="%s" %s`, member, token(p, member, time.Hour, scopes...), attributes))
}

// showsPart waits until the visible elements of a part have these texts.
func (p page) showsPart(part string, texts ...string) {
	p.Helper()
	p.Expect(`[...`+root+`.querySelectorAll("[part=`+part+`]")].filter(e => e.checkVisibility()).map(e => e.textContent).join("|")`, strings.Join(texts, "|"))
}

func (p page) reaches(state string) {
	p.Helper()
	p.Expect(element+`.getAttribute("state")`, state)
}

func (p page) set(attribute, value string) {
	p.Helper()
	p.Eval(fmt.Sprintf("%s.setAttribute(%q, %q)", element, attribute, value))
}

func TestWidget(t *testing.T) {
	address := proctest.FreeAddr(t)
	site := startSite(t, "http://"+address)
	flags := []string{
		"--listen", address, "--database-url", pgtest.URL(t), "--data-dir", t.TempDir(),
		"--api-key", key, "--token-secret", secret, "--cors-origin", site,
	}
	server, browser := proctest.Start(t, flags...), browsertest.Start(t)
	newPage := func(t *testing.T) page {
		return page{browser.NewTab(t), apitest.New(t, server.URL).With("Authorization", "Bearer "+key), site}
	}
	for name, test := range map[string]func(page){
		"text stays text": testText, "keyboard": testKeyboard, "translation": testTranslation, "badge only": testBadgeOnly,
		"token from the site": testTokenURL, "token from the page": testTokenAttribute,
	} {
		t.Run(name, func(t *testing.T) { test(newPage(t)) })
	}

	t.Run("reconnects", func(t *testing.T) {
		p := newPage(t)
		p.api.Visit("restart", "ann")
		p.openAs("restart", "", client.ScopeRead)
		p.showsPart("name", "ann")
		server.Stop()
		p.showsPart("status", "Reconnecting…")
		p.showsPart("name", "ann")
		proctest.Start(t, flags...)
		p.api.Visit("restart", "cal")
		p.showsPart("name", "cal", "ann")
		p.reaches("live")
	})
}

func testText(p page) {
	const markup = `<img src=x onerror=alert(1)>`
	for i, avatar := range []any{"javascript:alert(1)", "data:image/svg+xml,<svg/>", "/avatar.svg", 7, p.site + "/missing", p.site + "/avatar.svg"} {
		id := fmt.Sprint("text", i)
		p.api.Must(204, "PATCH", "/visitors/"+id, apitest.JSON(map[string]any{"name": markup, "data": map[string]any{"avatar": avatar}}))
		p.api.Visit("text", id)
	}
	p.api.Visit("text", "javascript:alert(1)")
	p.openAs("text", `profile-url="{id}"`, client.ScopeRead)
	p.showsPart("name", "javascript:alert(1)", markup, markup, markup, markup, markup, markup)
	p.Expect(`[...`+root+`.querySelectorAll("img")].map(e => e.src + " " + e.naturalWidth)`, p.site+"/avatar.svg 8")
	p.Expect(root+`.querySelector("a").href`, p.site+"/javascript%3Aalert(1)")
	p.showsPart("button") // the token may not mark as seen
}

func testKeyboard(p page) {
	const focused = root + ".activeElement.part + ' ' + " + root + ".activeElement.textContent.slice(0, 3)"
	p.openAs("keys", `profile-url="/members/{id}" limit="2"`, client.ScopeRead, client.ScopeManage)
	p.showsPart("status", "No visitors yet.")
	p.CheckAccessibility()
	for _, id := range []string{"ann", "cal", "dee"} {
		p.api.Visit("keys", id)
	}
	p.showsPart("name", "dee", "cal")
	p.showsPart("badge", "3 new")
	p.CheckAccessibility()

	browsertest.Run(p.Tab, "tab to the second name", chromedp.KeyEvent(kb.Tab+kb.Tab+kb.Tab))
	p.api.Visit("keys", "cal")
	p.showsPart("name", "cal", "dee")
	p.Expect(focused, "name cal")

	p.Eval(root + `.querySelector("button").focus()`)
	browsertest.Run(p.Tab, "press Enter", chromedp.KeyEvent(kb.Enter))
	p.showsPart("badge", "")
	p.showsPart("new")
	p.Expect(root+".activeElement.part", "list")
}

func testTranslation(p page) {
	p.api.Must(201, "POST", "/spaces/de/visits", apitest.JSON(map[string]any{"visitor_id": "ann", "visited_at": time.Now().Add(-150 * time.Minute)}))
	p.openAs("de", `lang="de" text-title="Besucher" text-unread="{count} neu"`, client.ScopeRead)
	p.showsPart("time", "vor 2 Stunden")
	p.showsPart("title", "Besucher")
	p.showsPart("badge", "1 neu")
	p.set("lang", "not a language")
	p.showsPart("name", "ann")
}

func testBadgeOnly(p page) {
	p.api.Visit("paywall", "ann")
	p.openAs("paywall", "", client.ScopeBadge)
	p.showsPart("badge", "1 new")
	p.reaches("live")
	p.showsPart("name")
}

func testTokenURL(p page) {
	p.open(`space="renewed" token-url="/token"`)
	p.Expect(`fetch("/tokens").then(r => r.text())`, "2")
	p.api.Visit("renewed", "ann")
	p.showsPart("name", "ann")
	p.reaches("live")
}

func testTokenAttribute(p page) {
	p.api.Visit("own", "ann")
	p.open(`space="own"`)
	p.reaches("expired")
	p.Eval(fmt.Sprintf(`document.addEventListener("footprints-token-expired", e => e.target.setAttribute("token", %q))`,
		token(p, "own", time.Hour, client.ScopeRead)))
	p.set("token", "no longer valid")
	p.showsPart("name", "ann")

	p.set("token", token(p, "someone else", time.Hour, client.ScopeRead))
	p.reaches("failed")
	p.showsPart("name")
}
