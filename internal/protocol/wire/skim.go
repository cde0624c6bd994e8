package wire

import "bytes"

// Skim is Inspect for a large answer that is only to be passed on. It reads the message's own members, and
// of its result only that each string and bracket is closed. ok is false for anything but a successful response.
// If whole is false, raw is only the first part of the message.
func Skim(raw []byte, whole bool) (m Message, ok bool) {
	short := outline(raw)
	m = InspectHead(short)
	ok = m.Kind == Response && !m.Get("error").Exists() && (!whole || wellFormed(short))
	return Message{Raw: raw, Kind: Response, ID: m.ID}, ok
}

// outline returns a JSON text with all that is nested in its members left out.
func outline(raw []byte) (short []byte) {
	for depth, i := 0, 0; i < len(raw); {
		start, shown := i, depth <= 1
		switch i++; raw[start] {
		case '"':
			i = endOfString(raw, i)
		case '{', '[':
			depth++
		case '}', ']':
			depth--
			shown = depth <= 1
		}
		if shown {
			short = append(short, raw[start:i]...)
		}
	}
	return short
}

// endOfString returns the place after the quote that closes a string, or the end of raw.
func endOfString(raw []byte, i int) int {
	for {
		n := bytes.IndexByte(raw[i:], '"')
		if n < 0 {
			return len(raw)
		}
		escapes := 0
		for escapes < n && raw[i+n-escapes-1] == '\\' {
			escapes++
		}
		if i += n + 1; escapes%2 == 0 {
			return i
		}
	}
}
