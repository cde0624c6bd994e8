package handler

import (
	"encoding/json"
	"net/http"
	"strconv"
)

// respond writes a value as JSON, or passes on the error that came in its place.
func respond[T any](w http.ResponseWriter, status int, value T, err error) error {
	if err == nil {
		writeEncoded(w, status, encodeJSON(value))
	}
	return err
}

func respondEmpty(w http.ResponseWriter, err error) error {
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

func encodeJSON[T any](value T) []byte {
	body, _ := json.Marshal(value) //nolint:errchkjson // plain structs, and JSON that has been parsed
	return append(body, '\n')
}

func writeEncoded(w http.ResponseWriter, status int, body []byte) {
	writeBody(w, status, contentJSON, body)
}

func writeBody(w http.ResponseWriter, status int, contentType string, body []byte) {
	header := w.Header()
	header.Set("Content-Type", contentType)
	header.Set("Content-Length", strconv.Itoa(len(body)))
	header.Set("Cache-Control", "private, no-cache")
	header.Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(body)
}
