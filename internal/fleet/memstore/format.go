package memstore

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"hash/crc32"
)

// Both files begin with a line that has the format's version, and go on with frames.
// A frame is the length of a gob-encoded batch, the batch's CRC-32, and the batch.
const (
	magic       = "breakwater-state "
	version     = "1"
	header      = magic + version + "\n"
	frameHeader = 8
	// maxFileSize bounds what is written and read.
	maxFileSize = 1 << 30
)

// batch is the records that one save wrote.
type batch struct {
	// Snapshot is a random id. In the journal, it names the snapshot that the batch follows.
	Snapshot string
	Records  []record
}

var (
	errCutShort = errors.New("it is damaged: it ends too early")
	errTooLarge = errors.New("it is larger than 1 GiB")
)

func appendFrame(file []byte, b batch) ([]byte, error) {
	var payload bytes.Buffer
	if err := gob.NewEncoder(&payload).Encode(b); err != nil {
		return nil, err
	}
	if len(file)+frameHeader+payload.Len() > maxFileSize {
		return nil, errTooLarge
	}
	file = binary.BigEndian.AppendUint32(file, uint32(payload.Len())) //nolint:gosec // it is below maxFileSize
	file = binary.BigEndian.AppendUint32(file, crc32.ChecksumIEEE(payload.Bytes()))
	return append(file, payload.Bytes()...), nil
}

// decode returns the batches of a file, up to the first that cannot be read.
func decode(file []byte) (batches []batch, err error) {
	line, rest, _ := bytes.Cut(file, []byte("\n"))
	written, isStateFile := bytes.CutPrefix(line, []byte(magic))
	switch {
	case len(file) > maxFileSize:
		return nil, errTooLarge
	case bytes.HasPrefix([]byte(header), file):
		return nil, errCutShort
	case !isStateFile:
		return nil, errors.New("it is damaged, or is not a state file")
	case string(written) != version:
		return nil, fmt.Errorf("it has version %.20q, and this build reads only version %s", written, version)
	}
	for len(rest) > 0 {
		if len(rest) < frameHeader || int64(binary.BigEndian.Uint32(rest)) > int64(len(rest)-frameHeader) {
			return batches, errCutShort
		}
		payload := rest[frameHeader:][:binary.BigEndian.Uint32(rest)]
		if crc32.ChecksumIEEE(payload) != binary.BigEndian.Uint32(rest[4:]) {
			return batches, errors.New("it is damaged: a checksum does not match")
		}
		var b batch
		if err := gob.NewDecoder(bytes.NewReader(payload)).Decode(&b); err != nil {
			return batches, fmt.Errorf("it is damaged: %w", err)
		}
		batches, rest = append(batches, b), rest[frameHeader+len(payload):]
	}
	return batches, nil
}
