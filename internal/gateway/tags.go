package gateway

import (
	"encoding/base64"
	"strconv"
	"strings"

	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/wire"
)

// An upstream that has restarted counts its questions and its events from the
// start again. So each id that a client may send back carries the generation
// of its link, and a stale one cannot be taken for a new one.
// On /mcp it also carries its upstream's name.

func (r route) tag(link session.UpstreamSession) session.Generation {
	if r.merged {
		return session.Generation(r.target.Name+"~") + link.Generation
	}
	return link.Generation
}

func untag(tag session.Generation) (upstream string, generation session.Generation) {
	if name, rest, merged := strings.Cut(string(tag), "~"); merged {
		return name, session.Generation(rest)
	}
	return "", tag
}

func questionID(generation session.Generation, id wire.ID) wire.ID {
	return wire.StringID(string(generation) + ":" + string(id))
}

func parseQuestionID(tagged wire.ID) (generation session.Generation, id wire.ID, ok bool) {
	tag, text, _ := strings.Cut(tagged.Text(), ":")
	id, ok = wire.ParseID(text)
	return session.Generation(tag), id, ok && tag != ""
}

// position is a place in one of a session's streams, and travels as an event id.
type position struct {
	generation session.Generation
	// call is the request that the stream answers, or "" for the GET stream. With
	// it, a call that cannot be resumed can still be given an error.
	call wire.ID
	// nonce sets the id apart from an earlier one for the same place. A client
	// gives up on a stream whose id has not changed over several reconnections.
	nonce string
	// heard is when the upstream last spoke on a call, in seconds since 1970. Without
	// it, a call that is resumed again and again would never time out.
	heard int64
	// event is the upstream's id, or "" for the start of the stream.
	event string
}

func (p position) String() string {
	return string(p.generation) + "." + base64.RawURLEncoding.EncodeToString([]byte(p.call)) + "." + p.nonce + "." + strconv.FormatInt(p.heard, 36) + "." + p.event
}

func parsePosition(text string) (p position, ok bool) {
	parts := strings.SplitN(text, ".", 5)
	if len(parts) != 5 || parts[0] == "" {
		return position{}, false
	}
	call, err := base64.RawURLEncoding.DecodeString(parts[1])
	p = position{generation: session.Generation(parts[0]), nonce: parts[2], event: parts[4]}
	p.heard, _ = strconv.ParseInt(parts[3], 36, 40)
	if ok = err == nil; ok && len(call) > 0 {
		p.call, ok = wire.ParseID(string(call))
	}
	if !ok {
		return position{}, false
	}
	return p, true
}
