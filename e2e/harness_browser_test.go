package e2e

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/testenv"
)

// A browser is one tab of a headless Chromium. Selectors are CSS.
type browser struct {
	t   testing.TB
	ctx context.Context
}

// newBrowser starts a browser. The test fails on a script exception or a content security policy
// violation.
func newBrowser(t testing.TB) *browser {
	t.Helper()
	path, err := testenv.ChromiumProgram.Find()
	require.NoError(t, err)
	options := append(chromedp.DefaultExecAllocatorOptions[:], // the defaults disable background networking
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.StartTimeout(waitTimeout), chromedp.WindowSize(1280, 900),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, stopAllocator := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	ctx, stop := chromedp.NewContext(ctx)
	messages, violations := chromedp.Console(ctx), make(chan []string)
	go func() {
		var found []string
		for message, err := range messages {
			if err == nil && (message.Exception != nil || message.Source == "security") {
				found = append(found, message.Text)
			}
		}
		violations <- found
	}()
	t.Cleanup(func() {
		stop()
		stopAllocator()
		assert.Empty(t, <-violations)
	})
	return &browser{t, ctx}
}

func (b *browser) runActions(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, waitTimeout)
	defer cancel()
	require.NoError(b.t, chromedp.Do(ctx, steps...))
}

func (b *browser) open(address string) {
	b.t.Helper()
	b.runActions(chromedp.Navigate(address))
}

// waitForValue evaluates expression until its value contains all substrings, and returns that
// value. The page may change between evaluations.
func (b *browser) waitForValue(expression string, substrings ...string) string {
	b.t.Helper()
	for deadline := time.After(waitTimeout); ; {
		text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](`document.readyState === "complete" ? `+expression+` : undefined`))
		found := err == nil
		for _, substring := range substrings {
			found = found && strings.Contains(text, substring)
		}
		if found {
			return text
		}
		select {
		case <-time.After(pollInterval):
		case <-deadline:
			page, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string](`location.href + "\n" + document.body.innerText`))
			require.FailNow(b.t, "the expected text did not appear within waitTimeout", "%s: expected %q, actual %q (%v) on %s", expression, substrings, text, err, page)
		}
	}
}

// waitForText waits until the text of an element contains all substrings, and returns that text.
func (b *browser) waitForText(selector string, substrings ...string) string {
	b.t.Helper()
	return b.waitForValue(fmt.Sprintf(`(e => e.value ?? e.innerText ?? e.textContent)(document.querySelector(%q))`, selector), substrings...)
}

// focus waits for an element, and gives it the focus.
func (b *browser) focus(selector string) {
	b.t.Helper()
	b.waitForValue(fmt.Sprintf(`(e => (e.focus(), String(document.activeElement === e)))(document.querySelector(%q))`, selector), "true")
}

// sendKeys operates an element with the keyboard, which every control of the console must support.
func (b *browser) sendKeys(selector, keys string, options ...chromedp.KeyOption) {
	b.t.Helper()
	b.focus(selector)
	b.runActions(chromedp.KeyEvent(keys, options...))
}
