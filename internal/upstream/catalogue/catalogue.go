// Package catalogue holds what an upstream offers: its tools, prompts, resources
// and templates, each exactly as the upstream wrote it.
package catalogue

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/protocol/wire"
)

// Kind is one of an upstream's listings. Its value is the listing's key in a result.
type Kind string

// The kinds.
const (
	Tools     Kind = "tools"
	Prompts   Kind = "prompts"
	Resources Kind = "resources"
	Templates Kind = "resourceTemplates"
)

// Kinds returns every kind.
func Kinds() []Kind { return []Kind{Tools, Prompts, Resources, Templates} }

// Method returns the method that lists the kind.
func (k Kind) Method() wire.Method {
	if k == Templates {
		return "resources/templates/list"
	}
	return wire.Method(k + "/list")
}

// Capability returns the capability under which a server offers the kind.
func (k Kind) Capability() string {
	if k == Templates {
		return string(Resources)
	}
	return string(k)
}

// Noun returns the word for one entry of the kind.
func (k Kind) Noun() string {
	if k == Templates {
		return "template"
	}
	return strings.TrimSuffix(string(k), "s")
}

// key returns the member by which clients refer to an entry of the kind.
func (k Kind) key() string {
	switch k {
	case Resources:
		return "uri"
	case Templates:
		return "uriTemplate"
	default:
		return "name"
	}
}

// KindListedBy returns the kind that a method lists, or "".
func KindListedBy(method wire.Method) Kind {
	for _, kind := range Kinds() {
		if method.IsListing() && kind.Method() == method {
			return kind
		}
	}
	return ""
}

// Server is what an upstream says about itself in the handshake. Its JSON form is stored.
type Server struct {
	// Protocol is the protocol version that checks use with the upstream.
	Protocol wire.Version `json:"protocol"`
	Name     string       `json:"name,omitempty"`
	Version  string       `json:"version,omitempty"`
}

// Summary is the small part of a catalogue, which is read with each status. Its JSON form is stored.
type Summary struct {
	// Revision changes with anything else in the catalogue. It is "" if the upstream was never listed.
	Revision string `json:"revision"`
	// Content changes only with the listings.
	Content string       `json:"content"`
	Server  Server       `json:"server"`
	Counts  map[Kind]int `json:"counts"`
	// Digests has the digest of each listing.
	Digests map[Kind]string `json:"digests"`
	// ApprovalDigest is the digest of the tools together with the instructions, or "" if there are no instructions.
	ApprovalDigest string `json:"approval_digest,omitempty"`
	// Flaws says what /mcp mends or leaves out.
	Flaws FlawSummary `json:"flaws,omitzero"`
}

// Catalogue is one upstream's listings. It is not modified once it is made.
type Catalogue struct {
	Summary
	// Handshake is the result of initialize or server/discover, as JSON text.
	Handshake string
	// Lists holds a JSON array for each kind.
	Lists map[Kind]string
	// Pending holds the tools and instructions that are left out until they are approved.
	Pending []Change

	// What is derived from the fields above is computed once, when it is first needed.
	indexOnce, mendOnce, approvalOnce sync.Once

	// deriving makes requests that need the same filtered or qualified form wait for the first.
	deriving  sync.Mutex
	indexed   index
	mending   mended
	approval  Approval
	filtered  atomic.Pointer[filteredCatalogue]
	qualified atomic.Pointer[Qualified]
}

// New returns the catalogue with these listings.
func New(server Server, handshake string, lists map[Kind]string) *Catalogue {
	c := &Catalogue{Handshake: handshake, Lists: maps.Clone(lists)}
	c.Summary = Summary{Server: server, Counts: map[Kind]int{}, Digests: map[Kind]string{}}
	digest := sha256.New()
	for _, kind := range Kinds() {
		c.Counts[kind] = int(gjson.Get(lists[kind], "#").Int())
		c.Digests[kind] = digestOf(lists[kind])
		_, _ = fmt.Fprintln(digest, c.Digests[kind])
	}
	c.Content = hex.EncodeToString(digest.Sum(nil)[:12])
	_, _ = fmt.Fprintln(digest, server, handshake)
	c.Flaws = summarize(c.AllFlaws())
	if c.Instructions() != "" {
		c.ApprovalDigest = c.Approval().Digest
	}
	// A catalogue is stored only when its revision changes. So the revision has to cover the fields that an earlier release did not store.
	if c.ApprovalDigest != "" || c.Flaws.Counts != nil {
		_, _ = fmt.Fprintln(digest, c.ApprovalDigest, c.Flaws)
	}
	c.Revision = hex.EncodeToString(digest.Sum(nil)[:12])
	return c
}

func digestOf(text string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(text))) }

// List returns the entries of a kind as a JSON array.
func (c *Catalogue) List(kind Kind) json.RawMessage {
	return json.RawMessage(cmp.Or(c.Lists[kind], "[]"))
}
