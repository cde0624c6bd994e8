package oauthclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"example.com/breakwater/internal/boundedmap"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/upstream/egress"
)

const (
	maxDocumentSize = 16 << 10
	fetchTimeout    = 5 * time.Second
	// maxFetches bounds the documents that one instance fetches at a time, since anyone can ask for one.
	maxFetches = 16
	cacheFor   = 5 * time.Minute
)

// Documents fetches client ID metadata documents, and only from public addresses.
type Documents struct {
	Network egress.Network
	// Connection has the TLS and proxy settings. The zero value stands for the system's.
	Connection config.Connection
	Now        func() time.Time

	cached  boundedmap.Map[string, cachedClient]
	fetches atomic.Int32
}

type cachedClient struct {
	Client
	at time.Time
}

type document struct {
	Metadata
	ID          string   `json:"client_id"`
	AuthMethod  string   `json:"token_endpoint_auth_method"`
	AuthMethods []string `json:"token_endpoint_auth_methods_supported"`
}

func (d *Documents) client(ctx context.Context, id string) (Client, error) {
	if c, ok := d.cached.Get(id); ok && d.Now().Sub(c.at) < cacheFor {
		return c.Client, nil
	}
	u, err := parseRedirect(id)
	if err != nil || strings.Trim(u.Path, "/") == "" || slices.ContainsFunc(strings.Split(u.Path, "/"), isDots) {
		return Client{}, Invalid("the address of a metadata document needs a path, and may have no user, fragment or dot segment")
	}
	doc, err := d.fetch(ctx, u)
	if err == nil {
		err = doc.check(id)
	}
	if err != nil {
		return Client{}, Invalid(fmt.Sprintf("the client's metadata document at %s cannot be used: %v", u.Host, err))
	}
	c := Client{ID: id, Name: doc.Name, Publisher: u.Host, redirects: doc.Redirects}
	d.cached.Put(id, cachedClient{c, d.Now()})
	return c, nil
}

func isDots(segment string) bool { return segment == "." || segment == ".." }

func (doc *document) check(id string) (err error) {
	isPublic := doc.AuthMethod == "" || doc.AuthMethod == "none" || slices.Contains(doc.AuthMethods, "none")
	switch {
	case doc.ID != id:
		return errors.New("its client_id is not its own address")
	case !isPublic:
		return errors.New("the gateway supports only the token_endpoint_auth_method none")
	}
	doc.Metadata, err = doc.Metadata.check()
	return err
}

// errUnreachable is the same for a name that is unknown and one that is internal, so that nobody can map the network with it.
var errUnreachable = errors.New("it cannot be fetched from a public address")

func (d *Documents) fetch(ctx context.Context, address *url.URL) (doc document, _ error) {
	running := d.fetches.Add(1)
	defer d.fetches.Add(-1)
	if running > maxFetches {
		return doc, errors.New("the gateway is fetching too many documents; try again shortly")
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	client, err := d.Network.Client(d.Connection, egress.Public)
	if err != nil {
		return doc, err
	}
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	req := &http.Request{Method: http.MethodGet, URL: address, Header: http.Header{"Accept": {"application/json"}}}
	res, err := client.Do(req.WithContext(ctx))
	if err != nil {
		return doc, errUnreachable
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK {
		return doc, fmt.Errorf("its server answered HTTP %d", res.StatusCode)
	}
	if json.NewDecoder(io.LimitReader(res.Body, maxDocumentSize)).Decode(&doc) != nil {
		return doc, fmt.Errorf("it is not client metadata in JSON of at most %d KiB", maxDocumentSize>>10)
	}
	return doc, nil
}
