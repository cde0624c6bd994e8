package wire

import "bytes"

// Skim is a faster Inspect for a large answer that will only be relayed. It reads the top-level members. Within
// the result it checks only that each string and bracket is closed. ok is true only for a successful response.
// whole says whether raw is the entire message, or only its start.
func Skim(raw []byte, whole bool) (m Message, ok bool) {
	short := outline(raw)
	m = InspectHead(short)
	ok = m.Kind == Response && !m.Get("error").Exists() && (!whole || wellFormed(short))
	return Message{Raw: raw, Kind: Response, ID: m.ID}, ok
}

// outline returns a JSON text with its nested objects and arrays emptied.
func outline(raw []byte) (short []byte) {
	for depth, i := 0, 0; i < len(raw); {
		start, shown := i, depth <= 1
		i++
		switch raw[start] {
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

// endOfString returns the index after the quote that closes the string whose content starts at i, or len(raw).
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
		i += n + 1
		if escapes%2 == 0 {
			return i
		}
	}
}
