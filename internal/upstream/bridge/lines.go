package bridge

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"regexp"
	"slices"

	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/protocol/wire"
)

const (
	terminalCode = `\x1b\[[0-9;?]*[A-Za-z]|\x1b\][^\x07]*\x07`
	// maxBraces is how many opening braces of a line are tried as the start of the first message.
	maxBraces = 20
)

var (
	terminalCodes = regexp.MustCompile(terminalCode)
	// invisible matches what shows as nothing at the start of a line: byte-order marks, terminal codes, spaces and control characters.
	invisible = regexp.MustCompile(`^(?:\x{FEFF}|` + terminalCode + `|[\x00-\x20])+`)
)

// lineReader finds the messages in a process's standard output, which many servers use for other text too.
type lineReader struct {
	lines *bufio.Scanner
	// rest is what followed a message on its line.
	rest []byte
	// answered is set once the server has sent an answer.
	answered bool
}

func newLineReader(output io.Reader) *lineReader {
	r := &lineReader{lines: bufio.NewScanner(output)}
	r.lines.Buffer(nil, maxMessage)
	return r
}

// next returns the next JSON text that begins a line, or that directly follows another.
//
// A banner without a line break ends up in front of the first answer, so that answer may begin anywhere.
// Later messages may not: they could not be told from a log line that quotes a message.
func (r *lineReader) next() ([]byte, error) {
	for {
		line := r.rest
		if len(line) == 0 {
			if !r.lines.Scan() {
				return nil, cmp.Or(r.lines.Err(), io.EOF)
			}
			line = bytes.Clone(r.lines.Bytes())
		}
		line = line[len(invisible.Find(line)):]
		value, rest := cutJSON(line)
		if value == nil && !r.answered {
			value, rest = cutAnswerAfterBanner(line)
		}
		r.rest = rest
		if value != nil {
			r.answered = r.answered || isAnswer(value)
			return value, nil
		}
	}
}

// cutJSON splits text after the object or array that it begins with. It returns nil if there is none.
func cutJSON(text []byte) (value, rest []byte) {
	if len(text) == 0 || (text[0] != '{' && text[0] != '[') {
		return nil, nil
	}
	if json.Valid(text) {
		return text, nil
	}
	var first json.RawMessage
	if json.NewDecoder(bytes.NewReader(text)).Decode(&first) != nil || len(messagesIn(first)) == 0 {
		return nil, nil
	}
	return first, text[len(first):]
}

func cutAnswerAfterBanner(line []byte) (value, rest []byte) {
	for range maxBraces {
		start := bytes.IndexByte(line, '{')
		if start < 0 {
			break
		}
		value, rest = cutJSON(line[start:])
		if isAnswer(value) {
			return value, rest
		}
		line = line[start+1:]
	}
	return nil, nil
}

func isAnswer(text []byte) bool {
	return slices.ContainsFunc(messagesIn(text), func(m wire.Message) bool { return m.Kind == wire.Response })
}

// messagesIn returns the message or the batch that a JSON text is. It returns nil for anything else, such as a structured log line.
func messagesIn(text []byte) []wire.Message {
	if m := wire.Inspect(text); m.Kind != 0 && !isLogRecord(m) {
		return []wire.Message{m}
	}
	return wire.InspectBatch(text)
}

var messageKeys = []string{"id", "method", "params", "result", "error"}

// isLogRecord recognises an object such as {"level":"info","method":"GET"}. A message may lack "jsonrpc", but then has no other keys.
func isLogRecord(m wire.Message) bool {
	isForeign := func(key gjson.Result) bool { return !slices.Contains(messageKeys, key.Str) }
	return !m.Get("jsonrpc").Exists() && slices.ContainsFunc(m.Get("@keys").Array(), isForeign)
}
