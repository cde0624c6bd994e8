// Package theme is the look that the dashboard shares with the pages on which people sign in.
package theme

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
)

// Style is the CSS for colours, text, buttons, cards and lists.
//
//go:embed theme.css
var Style string

const waves = "M2 9c2-3 4-3 6 0s4 3 5 1M2 16c2-3 4-3 6 0s4 3 5 1M18 4v16h4"

// Logo and Icon are HTML, for a page's heading and for its head.
const (
	Logo = `<svg viewBox="0 0 24 24" aria-hidden="true"><path d="` + waves + `"/></svg>`
	Icon = `<link rel="icon" href="data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 24 24' fill='none' ` +
		`stroke='%230e7490' stroke-width='2.5' stroke-linecap='round'%3E%3Cpath d='` + waves + `'/%3E%3C/svg%3E">`
)

// Source returns the hash source with which a Content-Security-Policy allows an inline style or script.
func Source(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
