package wire

const (
	// maxEnvelope bounds what an Envelope keeps. That is enough for the longest id, and the usual parameters.
	maxEnvelope = 16 << 10
	// maxParameter is the longest string that it keeps of a parameter.
	maxParameter = 256
	// parameterDepth is how deep in a message its parameters are.
	parameterDepth = 2
)

// Envelope finds the id, the method and the short parameters of a message that is written to it, without keeping the message. The zero value is ready for use.
type Envelope struct {
	// kept is the text so far, with the parameters' objects, arrays and long strings emptied.
	kept              []byte
	depth             int
	inString, escaped bool
	// stringStart is where in kept the latest string's text begins. emptied is set if that string was too long.
	stringStart int
	emptied     bool
}

func (e *Envelope) Write(p []byte) (int, error) {
	for _, c := range p {
		shown := e.depth <= parameterDepth
		switch {
		case e.escaped:
			e.escaped = false
		case e.inString:
			e.inString, e.escaped = c != '"', c == '\\'
		case c == '"':
			e.inString, e.stringStart, e.emptied = true, len(e.kept)+1, false
		case c == '{', c == '[':
			e.depth++
		case c == '}', c == ']':
			e.depth--
			shown = e.depth <= parameterDepth
		}
		if e.inString && e.depth == parameterDepth && len(e.kept)-e.stringStart >= maxParameter {
			e.kept, e.emptied = e.kept[:e.stringStart], true
		}
		dropped := e.inString && e.emptied
		if shown && !dropped && len(e.kept) < maxEnvelope {
			e.kept = append(e.kept, c)
		}
	}
	return len(p), nil
}

// Message returns the message without its content. Its Kind is zero for a batch, or for what is not JSON-RPC.
func (e *Envelope) Message() Message {
	if body, err := Decode(e.kept); err == nil && !body.Batch {
		return body.Messages[0]
	}
	return Message{}
}
