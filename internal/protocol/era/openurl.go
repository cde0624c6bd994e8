package era

import (
	"crypto/rand"

	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/protocol/wire"
)

// This file is for the gateway's own requests that a client's user open a URL.

// URLRequest turns an error into such a request, in the way of one era. message tells the user why.
type URLRequest func(refusal wire.Message, url, message string) wire.Message

// urlKey names the gateway's own question among a modern request's inputResponses.
const urlKey = "breakwater_sign_in"

// firstURLVersion is the revision that brought URL elicitation.
const firstURLVersion wire.Version = "2025-11-25"

// LegacyURLRequest returns nil unless a session with these initialize parameters and this revision can be asked to open a URL.
func LegacyURLRequest(initializeParams string, version wire.Version) URLRequest {
	if version < firstURLVersion || !gjson.Get(initializeParams, "capabilities.elicitation.url").IsObject() {
		return nil
	}
	return func(refusal wire.Message, url, message string) wire.Message {
		elicitation := set(urlElicitation(url, message), "elicitationId", wire.Quote(rand.Text()))
		return withCode(refusal, wire.CodeURLElicitationRequired).With("error.data.elicitations", "["+elicitation+"]")
	}
}

// ModernURLRequest returns nil unless a modern request can be answered with a request to open a URL.
func ModernURLRequest(request wire.Message) URLRequest {
	if !gjson.Get(request.Params, metaCapabilities+".elicitation.url").IsObject() {
		return nil
	}
	return func(refusal wire.Message, url, message string) wire.Message {
		question := inputRequest(wire.NewRequest("0", "elicitation/create", urlElicitation(url, message)))
		return wire.NewResult(refusal.ID, `{"resultType":"input_required","inputRequests":{"`+urlKey+`":`+question+`}}`)
	}
}

func urlElicitation(url, message string) string {
	return `{"mode":"url","url":` + wire.Quote(url) + `,"message":` + wire.Quote(message) + `}`
}

// URLResponse is what a user has said to a ModernURLRequest.
type URLResponse uint8

// The responses.
const (
	NotAsked URLResponse = iota
	Accepted
	Declined
)

// TakeURLResponse returns the response that a modern request carries, and the request without it, since the upstream has not asked.
func TakeURLResponse(request wire.Message) (URLResponse, wire.Message) {
	response := gjson.Get(request.Params, "inputResponses."+urlKey)
	if !response.Exists() {
		return NotAsked, request
	}
	request = request.Edit(wire.Remove(inParams("inputResponses", urlKey)), wire.RemoveIfEmpty(inParams("inputResponses")))
	if response.Get("action").Str == "accept" {
		return Accepted, request
	}
	return Declined, request
}
