package secret

import (
	"encoding/json"
	"errors"
	"strings"
)

// SealJSON is Keyring.Seal for the JSON form of a value.
func SealJSON[T any](keys Keyring, value T, label string) (string, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return "", err
	}
	return keys.Seal(string(text), label)
}

// OpenJSON reads what SealJSON or SealToken has returned.
func OpenJSON[T any](keys Keyring, sealed, label string) (value T, err error) {
	text, err := keys.Open(sealed, label)
	if err == nil && json.Unmarshal([]byte(text), &value) != nil {
		err = errors.New("it is damaged")
	}
	return value, err
}

// SealToken is SealJSON for a value that is handed out. The result needs no escaping in a URL, a cookie or a bearer token.
func SealToken[T any](keys Keyring, value T, label string) (string, error) {
	sealed, err := SealJSON(keys, value, label)
	return strings.TrimPrefix(sealed, prefix), err
}
