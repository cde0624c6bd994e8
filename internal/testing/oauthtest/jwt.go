package oauthtest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// Audience is the audience of a JWT unless its claims say otherwise.
const Audience = "https://gateway.example"

var encode = base64.RawURLEncoding.EncodeToString

// RotateKey replaces the signing key, and withdraws the old one.
func (i *Issuer) RotateKey() {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(i.tb, err)
	i.mu.Lock()
	defer i.mu.Unlock()
	i.key, i.keyID = key, rand.Text()
}

func (i *Issuer) keySet() string {
	point, _ := i.key.PublicKey.Bytes()
	return fmt.Sprintf(`{"keys":[{"kty":"unknown"},{"kty":"EC","crv":"P-256","kid":%q,"x":%q,"y":%q}]}`, i.keyID, encode(point[1:33]), encode(point[33:]))
}

// JWT returns a signed token for the subject "ada", with default claims. Those in the JSON object claims override them.
func (i *Issuer) JWT(claims string) string {
	all := fmt.Sprintf(`{"iss":%q,"aud":%q,"sub":"ada","exp":%d}`, i.URL, Audience, i.now().Add(Lifetime).Unix())
	for name, value := range gjson.Parse(claims).Map() {
		all, _ = sjson.SetRaw(all, gjson.Escape(name), value.Raw)
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	signed := encode(fmt.Appendf(nil, `{"alg":"ES256","kid":%q}`, i.keyID)) + "." + encode([]byte(all))
	sum := sha256.Sum256([]byte(signed))
	r, s, err := ecdsa.Sign(rand.Reader, i.key, sum[:])
	require.NoError(i.tb, err)
	signature := encode(append(r.FillBytes(make([]byte, 32)), s.FillBytes(make([]byte, 32))...))
	i.secrets = append(i.secrets, signature)
	return signed + "." + signature
}
