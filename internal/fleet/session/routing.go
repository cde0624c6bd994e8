package session

import (
	"strings"

	"example.com/breakwater/internal/upstream"
)

// An upstream session's cookies and replica decide which server gets its requests, and its account decides whose requests it may carry.
// Each of the three is stored as a note that begins with the upstream session's generation. So a note no longer applies once
// the upstream session has been replaced, even by a release that does not know the note.

// The names of these notes are followed by an endpoint.
const noteReplica, noteAccount = "replica:", "account:"

// RoutingOf returns the notes that have to be stored together with a new upstream session.
func RoutingOf(endpoint string, u UpstreamSession) Notes {
	notes := Notes{}
	if u.Cookies != "" {
		notes = cookieNote(endpoint, u)
	}
	if u.Replica != "" {
		notes[noteReplica+endpoint] = string(u.Generation) + " " + string(u.Replica)
	}
	if u.Account != "" {
		notes[noteAccount+endpoint] = string(u.Generation) + " " + u.Account
	}
	return notes
}

// addRouting gives the record's upstream session its account, and the replica that it lives on.
func (r *Record) addRouting(endpoint string) {
	if account, applies := forGeneration(r.Notes[noteAccount+endpoint], r.Upstream.Generation); applies {
		r.Upstream.Account = account
	}
	if replica, applies := forGeneration(r.Notes[noteReplica+endpoint], r.Upstream.Generation); applies {
		r.Upstream.Replica = upstream.ReplicaID(replica)
	}
}

// forGeneration returns the rest of a note, and whether the note begins with the given generation.
func forGeneration(note string, generation Generation) (rest string, applies bool) {
	owner, rest, found := strings.Cut(note, " ")
	return rest, found && Generation(owner) == generation
}
