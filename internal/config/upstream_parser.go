package config

import (
	"fmt"
	"maps"
	"slices"
)

// upstreamParser reads the gateway's own keys into an upstream, from the file or from the admin API.
type upstreamParser struct {
	*reader
	u *Upstream
	// fromAPI refuses unknown keys, and those that only the file may have.
	fromAPI bool
}

// apply reads the keys in order.
func (p *upstreamParser) apply(entries []entry) {
	keys, blocks := p.u.keys(), p.u.blocks()
	var alsoExcluded []entry
	for _, e := range entries {
		set, block := keys[e.key], blocks[e.key]
		switch {
		case p.fromAPI && slices.Contains(fileOnly, e.key):
			p.fail(e.line, "%s is honoured only in the config file", e.key)
		case e.key == "headers":
			p.u.Headers = make(map[string]string)
			for _, header := range p.block(e.key, e.value) {
				p.scalar(&p.u.Problem, fmt.Sprintf("header %q", header.key), header.value, setHeader(p.u.Headers, header.key))
			}
		case e.key == "caller_headers":
			p.members(&p.u.Problem, e.key, e.value, set)
		case e.key == "tool_settings":
			p.toolSettings(e)
		case block != nil:
			p.applyBlock(e, block)
		case e.key == alsoExclude && !p.fromAPI:
			alsoExcluded = append(alsoExcluded, e)
		case e.key == "include_tools", e.key == "exclude_tools":
			p.toolFilter(e)
		case e.key == "not_run_statuses":
			p.u.NotRunStatuses = nil // an added upstream starts with those of the defaults
			p.list(&p.u.Problem, e.key, e.value, set)
		case slices.Contains(listKeys, e.key):
			p.list(&p.u.Problem, e.key, e.value, set)
		case set != nil:
			p.single(e, set)
		case !slices.Contains(processKeys, e.key): // entryParser.bridge reads those
			p.unknownKey(e)
		}
	}
	for _, e := range alsoExcluded { // last, since exclude_tools replaces what was there
		p.toolFilter(e)
	}
}

// restrictingKeys are the keys with a single value that can restrict an upstream.
var restrictingKeys = []string{"startup_mode", "pin_tools", "credentials"}

// single reads a key that takes one value.
func (p *upstreamParser) single(e entry, set setter) {
	read := false
	p.scalar(&p.u.Problem, e.key, e.value, func(v value) error {
		err := set(v)
		read = err == nil
		return err
	})
	if e.key == "url" && e.value.text != p.u.URL {
		p.u.WrittenURL = e.value.text
	}
	if !read && slices.Contains(restrictingKeys, e.key) {
		p.u.restrictionUnread = true
	}
}

// applyBlock reads oauth or aws_sigv4.
func (p *upstreamParser) applyBlock(block entry, keys map[string]setter) {
	before := len(p.mistakes)
	for _, e := range p.block(block.key, block.value) {
		switch set, what := keys[e.key], block.key+"."+e.key; {
		case set == nil:
			p.unknownInBlock(block.key, e, slices.Sorted(maps.Keys(keys)))
		case slices.Contains(listKeys, what):
			p.list(&p.u.Problem, what, e.value, set)
		case slices.Contains(mapKeys, what):
			p.members(&p.u.Problem, what, e.value, set)
		default:
			p.scalar(&p.u.Problem, what, e.value, set)
		}
	}
	readInFull := block.value.shape == shapeMap && p.u.Problem == "" && len(p.mistakes) == before
	if block.key == "aws_sigv4" && readInFull && p.u.SigV4.Service == "" {
		p.fail(block.line, "aws_sigv4 needs a service")
	}
}
