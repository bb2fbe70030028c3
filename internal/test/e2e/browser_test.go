package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"postern/internal/test/testfleet"
	"postern/internal/test/testserver"
)

// browser is a Chromium that has signed in to a dashboard. Any script error or
// breach of the content security policy fails the test.
type browser struct {
	t    *testing.T
	ctx  context.Context
	home string
}

func newBrowser(t *testing.T, ui testfleet.UI) *browser {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testserver.Need(t, "chromium", "chromium")), chromedp.DisableGPU, chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP other.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.WSURLReadTimeout(2*time.Minute))
	ctx, stopClock := context.WithTimeout(context.Background(), 3*time.Minute)
	ctx, stopProcess := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	var console sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		stopProcess()
		stopClock()
		console.Wait()
	})
	messages := chromedp.Console(ctx)
	console.Go(func() {
		for m, err := range messages {
			if err == nil && m.Source != "network" && (m.Type == "error" || m.Type == chromedp.ConsoleException) {
				t.Errorf("the browser's console: %s", m.Text)
			}
		}
	})
	b := &browser{t: t, ctx: ctx}
	b.do(chromedp.EmulateViewport(1280, 720), chromedp.Navigate(ui.Link()))
	b.home = b.eval("location.href")
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	testfleet.Must(b.t, chromedp.Do(b.ctx, steps...))
}

func (b *browser) open(page string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.home + page))
}

func (b *browser) try(expression string) (string, error) {
	return chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
}

// eval returns a JavaScript expression's value as text.
func (b *browser) eval(expression string) string {
	b.t.Helper()
	value, err := b.try(expression)
	testfleet.Must(b.t, err)
	return value
}

func (b *browser) await(expression, want string) {
	b.t.Helper()
	testfleet.Eventually(b.t, func() error {
		got, err := b.try(expression) // it fails while a page is being replaced
		if err == nil && got != want {
			err = fmt.Errorf("%s is %q, not %q", expression, got, want)
		}
		return err
	})
}

// textsOf is the expression for the visible text of what selector matches, joined by commas.
func textsOf(selector string) string {
	return fmt.Sprintf(`[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.textContent.trim().replace(/\s+/g, " "))`, selector)
}

// shows waits until a loaded page has want in what selector matches.
func (b *browser) shows(selector, want string) {
	b.t.Helper()
	testfleet.Eventually(b.t, func() error {
		got, err := b.try(`document.readyState == "complete" && ` + textsOf(selector))
		if err == nil && !strings.Contains(got, want) {
			err = fmt.Errorf("%s shows %q, without %q", selector, got, want)
		}
		return err
	})
}

func (b *browser) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

// prefer sets the system's colour scheme.
func (b *browser) prefer(scheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	testfleet.Must(b.t, err)
}

// photograph saves the page in the folder that POSTERN_SCREENSHOTS names, if it names one.
func (b *browser) photograph(name string) {
	b.t.Helper()
	if dir := os.Getenv("POSTERN_SCREENSHOTS"); dir != "" {
		png, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		testfleet.Must(b.t, err)
		testfleet.WriteFile(b.t, filepath.Join(dir, name+".png"), string(png))
	}
}
