// Package browsertest is a browser without scripts: it keeps cookies, follows redirects and submits forms.
package browsertest

import (
	"cmp"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/html"

	"example.com/breakwater/internal/testing/testkit"
)

// Browser is one person's browser.
type Browser struct {
	tb     testing.TB
	client *http.Client
	// Transcript gets every page, if it is not nil.
	Transcript io.Writer
}

// New returns a browser that follows redirects only to the given origins, and otherwise stops.
func New(tb testing.TB, origins ...string) *Browser {
	jar, _ := cookiejar.New(nil) // it does not fail
	return &Browser{tb: tb, client: &http.Client{
		Jar: jar, Timeout: testkit.WaitLimit, Transport: &http.Transport{DisableKeepAlives: true},
		CheckRedirect: func(req *http.Request, via []*http.Request) error {
			if len(via) > 10 || !slices.Contains(origins, req.URL.Scheme+"://"+req.URL.Host) {
				return http.ErrUseLastResponse
			}
			return nil
		},
	}}
}

func (b *Browser) parse(address string) *url.URL {
	u, err := url.Parse(address)
	require.NoError(b.tb, err)
	return u
}

// SetCookies gives the browser cookies for an address.
func (b *Browser) SetCookies(address string, cookies ...*http.Cookie) {
	b.client.Jar.SetCookies(b.parse(address), cookies)
}

// Cookies returns the cookies that the browser would send to an address.
func (b *Browser) Cookies(address string) []*http.Cookie {
	return b.client.Jar.Cookies(b.parse(address))
}

// Page is where the browser has ended up.
type Page struct {
	Status int
	Header http.Header
	URL    *url.URL
	HTML   string
	// Onward is the redirect that the browser has not followed, or nil.
	Onward *url.URL

	browser *Browser
	root    *html.Node
}

// Open goes to an address, with more header pairs.
func (b *Browser) Open(address string, header ...string) *Page {
	b.tb.Helper()
	return b.Send(http.MethodGet, address, "", header...)
}

// Send makes any request, with more header pairs.
func (b *Browser) Send(method, address, body string, header ...string) *Page {
	b.tb.Helper()
	req, err := http.NewRequestWithContext(b.tb.Context(), method, address, strings.NewReader(body))
	require.NoError(b.tb, err)
	for pair := range slices.Chunk(header, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	res, err := b.client.Do(req)
	require.NoError(b.tb, err)
	defer res.Body.Close()
	content, err := io.ReadAll(res.Body)
	require.NoError(b.tb, err)
	if b.Transcript != nil {
		_, _ = b.Transcript.Write(content)
	}
	p := &Page{Status: res.StatusCode, Header: res.Header, URL: res.Request.URL, HTML: string(content), browser: b}
	p.Onward, _ = res.Location()
	p.root, err = html.Parse(strings.NewReader(p.HTML))
	require.NoError(b.tb, err)
	return p
}

func textOf(n *html.Node) string {
	var text strings.Builder
	for child := range n.Descendants() {
		if child.Type == html.TextNode && child.Parent.Data != "style" {
			text.WriteString(child.Data)
		}
	}
	return strings.Join(strings.Fields(text.String()), " ")
}

func attribute(n *html.Node, name string) string {
	for _, a := range n.Attr {
		if a.Key == name {
			return a.Val
		}
	}
	return ""
}

// Text returns the page's words.
func (p *Page) Text() string { return textOf(p.root) }

// Shows checks the status, and that the page has each of the phrases. It returns the page.
func (p *Page) Shows(status int, phrases ...string) *Page {
	p.browser.tb.Helper()
	require.Equal(p.browser.tb, status, p.Status, p.Text())
	for _, phrase := range phrases {
		require.Contains(p.browser.tb, p.Text(), phrase)
	}
	return p
}

// find returns the first element with a tag and exactly that text.
func (p *Page) find(tag, text string) *html.Node {
	p.browser.tb.Helper()
	for n := range p.root.Descendants() {
		if n.Type == html.ElementNode && n.Data == tag && textOf(n) == text {
			return n
		}
	}
	p.browser.tb.Fatalf("there is no <%s>%s</%[1]s> on this page, which has the status %[3]d: %s", tag, text, p.Status, p.Text())
	return nil
}

// Link returns the address of the link with the given text.
func (p *Page) Link(text string) string {
	p.browser.tb.Helper()
	return attribute(p.find("a", text), "href")
}

// Follow opens the link with the given text.
func (p *Page) Follow(text string) *Page {
	p.browser.tb.Helper()
	return p.browser.Open(p.Link(text))
}

// Form is what pressing a button would send.
type Form struct {
	Action, Origin string
	Values         url.Values
}

// Form returns the form of the first button with the given text.
func (p *Page) Form(button string) Form {
	p.browser.tb.Helper()
	pressed := p.find("button", button)
	form := pressed
	for form.Data != "form" {
		form = form.Parent
	}
	f := Form{Action: cmp.Or(attribute(pressed, "formaction"), attribute(form, "action")), Origin: p.URL.Scheme + "://" + p.URL.Host, Values: url.Values{}}
	for n := range form.Descendants() {
		if name := attribute(n, "name"); name != "" && (n.Data == "input" || n == pressed) {
			f.Values.Set(name, attribute(n, "value"))
		}
	}
	return f
}

// Submit posts a form.
func (b *Browser) Submit(f Form, header ...string) *Page {
	b.tb.Helper()
	header = append([]string{"Content-Type", "application/x-www-form-urlencoded", "Origin", f.Origin}, header...)
	return b.Send(http.MethodPost, f.Action, f.Values.Encode(), header...)
}

// Press fills in pairs of a field's name and its value, and presses a button.
func (p *Page) Press(button string, fields ...string) *Page {
	p.browser.tb.Helper()
	f := p.Form(button)
	for pair := range slices.Chunk(fields, 2) {
		require.True(p.browser.tb, f.Values.Has(pair[0]), "the form has no field %s", pair[0])
		f.Values.Set(pair[0], pair[1])
	}
	return p.browser.Submit(f)
}
