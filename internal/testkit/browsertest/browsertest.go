// Package browsertest drives a headless Chromium for tests.
package browsertest

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"footprints/internal/testkit/apitest"
)

// timeout bounds every wait. It is long because tests share a busy machine.
const timeout = 45 * time.Second

// Browser is a running Chromium. Starting one is slow, so subtests should share it, each with its own Tab.
type Browser struct{ ctx context.Context }

// Start runs Chromium until the test and its subtests have ended.
func Start(t *testing.T) Browser {
	t.Helper()
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.DisableGPU, chromedp.WindowSize(1280, 1000),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0)) // as root, Chromium does not start with its sandbox
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, closeFirstTab := chromedp.NewContext(ctx)
	t.Cleanup(closeFirstTab)
	if err := chromedp.Do(ctx); err != nil {
		t.Fatalf("start Chromium: %v", err)
	}
	return Browser{ctx}
}

// Tab is a page in a window of its own, so it counts as visible. A script error or a breach of the page's
// Content-Security-Policy fails the test.
type Tab struct {
	*testing.T
	ctx context.Context
}

// NewTab opens a tab that shares no storage, cookies or connections with any other.
func (b Browser) NewTab(t *testing.T) Tab {
	t.Helper()
	return newTab(b.ctx, t, chromedp.WithNewBrowserContext())
}

// Sibling opens a tab of the same user, which shares this one's storage, cookies and connections.
func (tab Tab) Sibling() Tab {
	tab.Helper()
	return newTab(tab.ctx, tab.T)
}

func newTab(parent context.Context, t *testing.T, options ...chromedp.ContextOption) Tab {
	t.Helper()
	ctx, closeTab := chromedp.NewContext(parent, append(options, chromedp.WithNewWindow(true))...)
	messages, done := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for message, err := range messages {
			if err == nil && message.Source != "network" && (message.IsException() || message.Type == "error") {
				t.Errorf("the browser says: %s", message)
			}
		}
	}()
	t.Cleanup(func() {
		closeTab()
		<-done
	})
	if err := chromedp.Do(ctx); err != nil {
		t.Fatalf("open a tab: %v", err)
	}
	return Tab{t, ctx}
}

// Run runs any chromedp action, and fails the test if it fails.
func Run[T any](tab Tab, what string, action chromedp.Action[T]) T {
	tab.Helper()
	ctx, cancel := context.WithTimeout(tab.ctx, timeout)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	if err != nil {
		tab.Fatalf("%s: %v", what, err)
	}
	return value
}

// Open loads a page.
func (tab Tab) Open(url string) {
	tab.Helper()
	Run(tab, "open "+url, chromedp.Navigate(url))
}

// Click waits for an element to be visible, and clicks it with the mouse.
func (tab Tab) Click(selector string) {
	tab.Helper()
	Run(tab, "click "+selector, chromedp.Click(chromedp.CSS(selector)))
}

// Press focuses an element and types. Package kb has the special keys.
func (tab Tab) Press(selector, keys string) {
	tab.Helper()
	Run(tab, "type into "+selector, chromedp.SendKeys(chromedp.CSS(selector), keys))
}

// Eval gives the value of a JavaScript expression as text, after waiting for it if it is a promise.
func (tab Tab) Eval(script string) string {
	tab.Helper()
	return Run(tab, script, evaluate(script))
}

func evaluate(script string) chromedp.Action[string] {
	return chromedp.Evaluate[string]("Promise.resolve("+script+").then(String)", chromedp.EvalAwaitPromise)
}

// Expect waits until an expression gives the wanted text. An error is one more wrong answer, since the page may be loading.
func (tab Tab) Expect(script, want string) {
	tab.Helper()
	for deadline := time.Now().Add(timeout); ; time.Sleep(25 * time.Millisecond) {
		got, err := chromedp.Run(tab.ctx, evaluate(script))
		if err == nil && got == want {
			return
		}
		if time.Now().After(deadline) {
			tab.Fatalf("%s gives %q (%v), want %q", script, got, err, want)
		}
	}
}

// Shows waits until the visible elements that match have these texts, in the order of the page.
func (tab Tab) Shows(selector string, texts ...string) {
	tab.Helper()
	const script = `[...document.querySelectorAll(%s)].filter(e => e.checkVisibility()).map(e => e.textContent).join("|")`
	tab.Expect(fmt.Sprintf(script, apitest.JSON(selector)), strings.Join(texts, "|"))
}

// UsePhone gives the tab a small touch screen.
func (tab Tab) UsePhone() {
	tab.Helper()
	Run(tab, "emulate a phone", chromedp.EmulateViewport(360, 740, chromedp.EmulateMobile, chromedp.EmulateTouch))
}

// Screenshot writes the whole page to a PNG file.
func (tab Tab) Screenshot(path string) {
	tab.Helper()
	const lossless = 100
	if err := os.WriteFile(path, Run(tab, "take a screenshot", chromedp.FullScreenshot(lossless)), 0o600); err != nil {
		tab.Fatal(err)
	}
}
