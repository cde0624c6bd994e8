// Package secret encrypts what must not be readable in the store.
package secret

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
)

const (
	keySize = 32
	// prefix names the scheme: AES-256-GCM, with a random nonce before the ciphertext.
	prefix = "sealed1:"
)

// The errors of a keyring.
var (
	ErrNoKey    = errors.New("BREAKWATER_SECRET_KEY is not set; make a key with `breakwater keygen`, and give it to every instance")
	ErrWrongKey = errors.New("no key in BREAKWATER_SECRET_KEY opens it; add the key that it was stored with")
)

// Keyring encrypts with its first key, and decrypts with any. The zero value has no key.
type Keyring struct{ keys []ringKey }

type ringKey struct {
	cipher.AEAD
	// material is a function, so that printing a Keyring shows no key.
	material func() []byte
}

// NewKey returns a random key, in the form that Parse reads.
func NewKey() string {
	key := make([]byte, keySize)
	_, _ = rand.Read(key) // it does not fail
	return base64.StdEncoding.EncodeToString(key)
}

// Parse reads keys in base64, separated by commas. Its errors quote none of them.
func Parse(text string) (Keyring, error) {
	var ring Keyring
	for i, encoded := range strings.Split(text, ",") {
		encoded = strings.NewReplacer("-", "+", "_", "/", "=", "").Replace(strings.TrimSpace(encoded))
		key, err := base64.RawStdEncoding.DecodeString(encoded)
		if err != nil || len(key) != keySize {
			return Keyring{}, fmt.Errorf("key %d is not %d bytes in base64; make one with `breakwater keygen`", i+1, keySize)
		}
		block, err := aes.NewCipher(key)
		if err != nil {
			return Keyring{}, err
		}
		aead, err := cipher.NewGCMWithRandomNonce(block)
		if err != nil {
			return Keyring{}, err
		}
		ring.keys = append(ring.keys, ringKey{aead, func() []byte { return key }})
	}
	return ring, nil
}

// Empty reports whether there is no key.
func (r Keyring) Empty() bool { return len(r.keys) == 0 }

// Seal encrypts text under a label that says where it is stored, so that it cannot be moved elsewhere.
func (r Keyring) Seal(text, label string) (string, error) {
	if r.Empty() {
		return "", ErrNoKey
	}
	return prefix + base64.RawURLEncoding.EncodeToString(r.keys[0].Seal(nil, nil, []byte(text), []byte(label))), nil
}

// Derive returns, for each key in turn, 32 bytes that serve only the given purpose and reveal nothing of the key.
func (r Keyring) Derive(purpose string) (derived [][]byte) {
	for _, key := range r.keys {
		bytes, _ := hkdf.Key(sha256.New, key.material(), nil, purpose, keySize) // it fails only for a length that is out of range
		derived = append(derived, bytes)
	}
	return derived
}

// Reseal encrypts a sealed text again with the first key. It returns the text unchanged if the first key has sealed it.
func (r Keyring) Reseal(sealed, label string) (string, error) {
	if r.Current(sealed, label) {
		return sealed, nil
	}
	text, err := r.Open(sealed, label)
	if err != nil {
		return "", err
	}
	return r.Seal(text, label)
}

// Current reports whether the first key opens what was sealed under the label.
func (r Keyring) Current(sealed, label string) bool {
	_, err := Keyring{r.keys[:min(len(r.keys), 1)]}.Open(sealed, label)
	return err == nil
}

// Sealed reports whether text is a result of Seal.
func Sealed(text string) bool { return strings.HasPrefix(text, prefix) }

// Open decrypts what was sealed under the label.
func (r Keyring) Open(sealed, label string) (string, error) {
	if r.Empty() {
		return "", ErrNoKey
	}
	if data, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(sealed, prefix)); err == nil {
		for _, key := range r.keys {
			if text, err := key.Open(nil, nil, data, []byte(label)); err == nil {
				return string(text), nil
			}
		}
	}
	return "", ErrWrongKey
}

// unencrypted marks a text that SealIfKeyed has stored without a key.
const unencrypted = "="

// SealIfKeyed is Seal for a text that may also be stored unencrypted, if there is no key.
func (r Keyring) SealIfKeyed(text, label string) (string, error) {
	if r.Empty() {
		return unencrypted + text, nil
	}
	return r.Seal(text, label)
}

// OpenIfSealed reads what SealIfKeyed has returned.
func (r Keyring) OpenIfSealed(stored, label string) (string, error) {
	if text, plain := strings.CutPrefix(stored, unencrypted); plain {
		return text, nil
	}
	return r.Open(stored, label)
}
