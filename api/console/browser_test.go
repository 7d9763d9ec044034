package console_test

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
	"footprints/internal/testkit/pgtest"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

// browser is one tab of a headless Chromium. A script error or a breach of the page's policy fails the test.
type browser struct {
	*testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) browser {
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.DisableGPU, chromedp.WindowSize(1280, 1000),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0)) // as root, Chromium does not start with its sandbox
	ctx, closeBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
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
		closeBrowser()
		<-done
	})
	return browser{t, ctx}
}

func run[T any](b browser, what string, action chromedp.Action[T]) T {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	if err != nil {
		b.Fatalf("%s: %v", what, err)
	}
	return value
}

func (b browser) open(url string) {
	b.Helper()
	run(b, "open "+url, chromedp.Navigate(url))
}

func (b browser) click(selector string) {
	b.Helper()
	run(b, "click "+selector, chromedp.Click(chromedp.CSS(selector)))
}

func (b browser) press(selector, keys string) {
	b.Helper()
	run(b, "type into "+selector, chromedp.SendKeys(chromedp.CSS(selector), keys))
}

// expect waits until a script gives the wanted text. An error is one more wrong answer, since the page may be loading.
func (b browser) expect(script, want string) {
	b.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(25 * time.Millisecond) {
		got, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+script+")"))
		if err == nil && got == want {
			return
		}
		if time.Now().After(deadline) {
			b.Fatalf("%s gives %q (%v), want %q", script, got, err, want)
		}
	}
}

// shows waits until the visible elements that match have these texts.
func (b browser) shows(selector string, texts ...string) {
	b.Helper()
	const script = `[...document.querySelectorAll(%s)].filter(e => e.checkVisibility()).map(e => e.textContent).join("|")`
	b.expect(fmt.Sprintf(script, apitest.JSON(selector)), strings.Join(texts, "|"))
}
