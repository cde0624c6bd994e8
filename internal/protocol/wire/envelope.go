package wire

// maxEnvelope bounds what an Envelope keeps. That is enough for the longest id.
const maxEnvelope = 4 << 10

// Envelope finds the id and the method of a message that is written to it, without keeping the message. The zero value is ready for use.
type Envelope struct {
	// kept is the text so far, with its nested objects and arrays emptied.
	kept              []byte
	depth             int
	inString, escaped bool
}

func (e *Envelope) Write(p []byte) (int, error) {
	for _, c := range p {
		shown := e.depth <= 1
		switch {
		case e.escaped:
			e.escaped = false
		case e.inString:
			e.inString, e.escaped = c != '"', c == '\\'
		case c == '"':
			e.inString = true
		case c == '{', c == '[':
			e.depth++
		case c == '}', c == ']':
			e.depth--
			shown = e.depth <= 1
		}
		if shown && len(e.kept) < maxEnvelope {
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
