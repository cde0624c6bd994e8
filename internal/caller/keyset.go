package caller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/upstream/egress"
	"example.com/breakwater/internal/upstream/oauth"
)

const (
	// keysMaxAge is how soon a key that the issuer has withdrawn stops working, while the issuer answers.
	keysMaxAge = 10 * time.Minute
	// fetchGap keeps tokens with made-up key ids from flooding the issuer.
	fetchGap     = 10 * time.Second
	fetchTimeout = 5 * time.Second
)

// Only asymmetric algorithms are accepted. With any other, whoever can verify a token could also sign one.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// ErrIssuerUnavailable says that a token cannot be checked for now.
var ErrIssuerUnavailable = errors.New("the gateway cannot get the keys of the token's issuer; try again shortly")

// keySet holds an issuer's public keys. go-oidc's key set would fetch them for each bad token, and otherwise never drop a key.
type keySet struct {
	issuer, address string
	now             func() time.Time
	log             *slog.Logger

	cached atomic.Pointer[fetchedKeys]

	fetching sync.Mutex
	triedAt  time.Time
}

type fetchedKeys struct {
	keys []jose.JSONWebKey
	at   time.Time
}

// verify returns the payload of a token that the issuer has signed.
func (k *keySet) verify(ctx context.Context, raw string) ([]byte, error) {
	token, err := jose.ParseSignedCompact(raw, algorithms)
	if err != nil {
		return nil, BadCredential("the token is malformed, or is not signed with a public key")
	}
	if cached := k.cached.Load(); cached != nil && k.now().Sub(cached.at) > keysMaxAge {
		k.refreshUnlessBusy(ctx)
	}
	if payload := k.cached.Load().payloadOf(token); payload != nil {
		return payload, nil
	}
	k.fetching.Lock()
	k.refresh(ctx)
	k.fetching.Unlock()
	cached := k.cached.Load()
	if cached == nil {
		return nil, ErrIssuerUnavailable
	}
	if payload := cached.payloadOf(token); payload != nil {
		return payload, nil
	}
	return nil, BadCredential("the token's signature is not valid")
}

// payloadOf returns nil unless one of the keys has signed the token. f may be nil.
func (f *fetchedKeys) payloadOf(token *jose.JSONWebSignature) []byte {
	if f == nil {
		return nil
	}
	for _, key := range f.keys {
		if id := token.Signatures[0].Header.KeyID; id == "" || id == key.KeyID {
			if payload, err := token.Verify(key); err == nil {
				return payload
			}
		}
	}
	return nil
}

// refreshUnlessBusy lets one request refresh old keys, while the others go on using the cached ones.
func (k *keySet) refreshUnlessBusy(ctx context.Context) {
	if k.fetching.TryLock() {
		defer k.fetching.Unlock()
		k.refresh(ctx)
	}
}

// refresh fetches the keys, unless that has just been tried. k.fetching must be held.
func (k *keySet) refresh(ctx context.Context) {
	if k.now().Sub(k.triedAt) < fetchGap {
		return
	}
	keys, err := k.fetch(ctx)
	k.triedAt = k.now()
	if err != nil {
		k.log.Error("cannot get the keys of jwt.issuer", "error", err)
		return
	}
	k.cached.Store(&fetchedKeys{keys, k.triedAt})
}

func (k *keySet) fetch(ctx context.Context) (keys []jose.JSONWebKey, err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), fetchTimeout)
	defer cancel()
	client, err := egress.System().Client(config.Connection{}, egress.Anywhere)
	if err != nil {
		return nil, err
	}
	address := k.address
	if address == "" {
		m, err := oauth.FetchMetadata(ctx, client, k.issuer)
		if err != nil {
			return nil, err
		}
		address = m.JWKSURL
		downgrades := strings.HasPrefix(k.issuer, "https:") && !strings.HasPrefix(address, "https:")
		if address == "" || downgrades {
			return nil, errors.New("its metadata has no secure jwks_uri; set jwt.jwks_url")
		}
	}
	set, status, err := oauth.Fetch[struct{ Keys []json.RawMessage }](ctx, client, address, "")
	for _, text := range set.Keys {
		var key jose.JSONWebKey
		if err := json.Unmarshal(text, &key); err != nil {
			continue // a key of an unknown type does not spoil the others
		}
		if status == http.StatusOK && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, key)
		}
	}
	if err == nil && len(keys) == 0 {
		err = fmt.Errorf("its key set (HTTP %d) has no signing key", status)
	}
	return keys, err
}
