package main

import (
	"context"
	"flag"
	"net/netip"
	"testing"

	"github.com/chromedp/chromedp"

	"footprints/internal/testkit/apitest"
	"footprints/internal/testkit/browsertest"
	"footprints/internal/testkit/proctest"
)

var screenshot = flag.String("screenshot", "", "write a picture of the demo to this file, as for docs/demo.png")

const widget = `document.querySelector("footprints-visitors").shadowRoot`

// stopPolling restarts the widget with no timer long enough for its poll, so that only its stream can bring a change.
const stopPolling = `new Promise(resolve => {
	const realTimeout = setTimeout;
	window.setTimeout = (wake, delay) => delay < 30000 ? realTimeout(wake, delay) : 0;
	document.addEventListener("footprints-update", resolve);
	` + widget + `.host.setAttribute("limit", "9");
})`

func expectVisitors(tab browsertest.Tab, names string) {
	tab.Helper()
	tab.Expect(`[...`+widget+`.querySelectorAll("[part=name]")].map(e => e.textContent).join(" ")`, names)
}

// startDemo runs what `make demo` does, and returns the site's address.
func startDemo(t *testing.T) string {
	address, binary := proctest.FreeAddr(t), proctest.Binary(t)
	port := netip.MustParseAddrPort(address).Port()
	t.Setenv("DATABASE_URL", "the demo must not use this")
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := run(ctx, int(port), binary); err != nil {
			t.Error(err)
		}
	}()
	t.Cleanup(func() {
		stop()
		<-ended
	})
	proctest.Eventually(t, "the demo answers", func() bool {
		_, err := apitest.New(t, "http://"+address).Try("GET", "/", "")
		return err == nil || t.Failed()
	})
	return "http://" + address
}

func TestDemo(t *testing.T) {
	site, browser := startDemo(t), browsertest.Start(t)
	otter, fox := browser.NewTab(t), browser.NewTab(t)

	otter.Open(site)
	expectVisitors(otter, "Frog Badger Rabbit")
	otter.Expect(`new URL(`+widget+`.host.getAttribute("server")).origin !== location.origin`, "true")
	otter.Shows(".badge")
	otter.Eval(stopPolling)

	fox.Open(site + "/members/otter?as=fox")
	fox.Shows("#outcome", "You have just left a footprint.")
	expectVisitors(otter, "Fox Frog Badger Rabbit")
	otter.Shows(".badge", "1 new")
	otter.Expect(widget+`.querySelector("img").naturalWidth > 0`, "true")
	otter.Expect(`getComputedStyle(`+widget+`.querySelector("[part=badge]")).backgroundColor`, "rgb(194, 65, 12)")
	otter.CheckAccessibility()
	fox.CheckAccessibility()

	fox.Click("#hide-me")
	expectVisitors(otter, "Frog Badger Rabbit")
	otter.Shows(".badge")
	fox.Open(site + "/members/otter?as=fox")
	fox.Shows("#outcome", "This visit was counted without your name.")

	fox.Click("#hide-me")
	fox.Expect(`fetch("/members/fox?as=fox").then(r => r.text()).then(page => page.includes(" checked"))`, "false")
	fox.Open(site + "/members/otter?as=owl")
	expectVisitors(otter, "Owl Fox Frog Badger Rabbit")
	if *screenshot != "" {
		browsertest.Run(otter, "resize", chromedp.EmulateViewport(1000, 580, chromedp.EmulateScale(1.5)))
		otter.Screenshot(*screenshot)
	}

	otter.UsePhone()
	otter.Expect(`document.documentElement.scrollWidth`, "360")
	otter.CheckAccessibility()
	otter.Eval(widget + `.querySelector("button").click()`)
	otter.Shows(".badge")
}
