package config

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Definition is an upstream as the admin API takes it: the keys of an entry in
// the file, each with its JSON text. Nothing in it can refer to the gateway's
// environment or files.
type Definition map[string]json.RawMessage

// FieldError is a mistake in one field of a request.
type FieldError struct {
	Field   string
	Message string
}

func (e *FieldError) Error() string { return e.Message }

// Define returns the upstream that a definition describes, with the file's
// defaults filled in. The error is always a *FieldError.
func (c Config) Define(name string, d Definition) (Upstream, error) {
	if err := checkName(name); err != nil {
		return Upstream{}, &FieldError{"name", err.Error()}
	}
	u := c.defaults()
	u.Name, u.StartupMode, u.PinTools = name, Quarantined, true

	err := readDefinition(d, func(r *reader, e entry) {
		(&upstreamParser{reader: r, u: &u, fromAPI: true}).apply([]entry{e})
	})
	if err != nil {
		return u, err
	}
	if transport := d.Text("type"); transport == "sse" || transport == "stdio" || transport == "local" {
		return u, &FieldError{"type", "an added upstream has to speak streamable HTTP; put `breakwater bridge` in front of it"}
	}
	if u.URL == "" {
		return u, &FieldError{"url", "url is missing"}
	}
	if key, err := u.checkReplicas(); err != nil {
		return u, &FieldError{key, err.Error()}
	}
	if key, err := u.checkCredentials(); err != nil {
		return u, &FieldError{key, err.Error()}
	}
	u.Warning = u.sharedSecretWarning()
	if err := u.checkOAuth(); err != nil {
		return u, &FieldError{"oauth", err.Error()}
	}
	if _, err := (Connection{CA: u.CA}).TLS(); err != nil {
		return u, &FieldError{"ca", err.Error()}
	}
	if _, err := u.TLS(); err != nil {
		return u, &FieldError{"client_cert", err.Error()}
	}
	return u, nil
}

// templateOf returns the defaults that added upstreams inherit. Credentials are left out;
// otherwise anyone who can add an upstream could have them sent to their own server.
func templateOf(r *reader, defaults []entry) *Upstream {
	u := NewUpstream("", "")
	p := &upstreamParser{reader: r, u: &u}
	p.apply(slices.DeleteFunc(slices.Clone(defaults), func(e entry) bool {
		return e.key == "url" || slices.Contains(credentialKeys, e.key) || slices.Contains(fileOnly, e.key)
	}))
	return &u
}

var credentialKeys = []string{"headers", "caller_headers", "oauth", "client_cert", "client_key"}

// Secret returns the first key that may hold a secret, or "".
func (d Definition) Secret() string {
	redacted := d.Redacted()
	for _, key := range slices.Sorted(maps.Keys(d)) {
		if string(redacted[key]) != string(d[key]) {
			return key
		}
	}
	return ""
}

// Redacted returns the definition with Hidden in place of each secret.
func (d Definition) Redacted() Definition {
	shown := Definition{}
	maps.Copy(shown, d)
	for _, key := range []string{"url", "proxy"} {
		if text := d.Text(key); RedactURL(text) != text {
			shown[key] = encode(RedactURL(text))
		}
	}
	if replicas := d.texts("replicas"); !slices.Equal(redactURLs(replicas), replicas) {
		shown["replicas"] = encode(redactURLs(replicas))
	}
	if d.Text("client_key") != "" {
		shown["client_key"] = encode(Hidden)
	}
	if oauth := d.block("oauth"); oauth["client_secret"] != nil || len(oauth.block("token_params")) > 0 {
		if oauth["client_secret"] != nil {
			oauth["client_secret"] = encode(Hidden)
		}
		oauth.hideValuesOf("token_params")
		shown["oauth"] = encode(oauth)
	}
	shown.hideValuesOf("headers")
	shown.hideValuesOf("caller_headers") // the text around the placeholder may be a secret too
	return shown
}

func redactURLs(urls []string) (redacted []string) {
	for _, text := range urls {
		redacted = append(redacted, RedactURL(text))
	}
	return redacted
}

func (d Definition) hideValuesOf(key string) {
	if block := d.block(key); len(block) > 0 {
		for name := range block {
			block[name] = encode(Hidden)
		}
		d[key] = encode(block)
	}
}

// With returns the definition with changes made. A null removes its key, and a secret
// that is sent back as Redacted showed it keeps its value. The error is a *FieldError.
func (d Definition) With(changes Definition) (Definition, error) {
	next, shown := Definition{}, d.Redacted()
	maps.Copy(next, d)
	for key, value := range changes {
		switch {
		case string(value) == "null":
			delete(next, key)
		case !changes.isRedacted(key):
			next[key] = value
		case key == "headers", key == "caller_headers", key == "oauth":
			next[key] = encode(changes.block(key).withSecretsOf(d.block(key)))
		case !slices.Equal(changes.texts(key), shown.texts(key)): // edited around the hidden part, which is refused below
			next[key] = value
		}
		if next.isRedacted(key) {
			return nil, &FieldError{key, key + ": give the real value in place of " + Hidden}
		}
	}
	return next, nil
}

func (d Definition) isRedacted(key string) bool { return strings.Contains(string(d[key]), Hidden) }

// Text returns the value of a key if it is a string, and "" otherwise.
func (d Definition) Text(key string) (text string) {
	_ = json.Unmarshal(d[key], &text) // Define reports a value of the wrong type
	return text
}

// texts returns the strings in a list. A single string counts as a list of one.
func (d Definition) texts(key string) (texts []string) {
	for _, item := range gjson.ParseBytes(d[key]).Array() {
		texts = append(texts, item.Str)
	}
	return texts
}

func (d Definition) block(key string) (block Definition) {
	_ = json.Unmarshal(d[key], &block) // Define reports a value of the wrong type
	return block
}

// withSecretsOf replaces each Hidden in d, at any depth, with the value that old has there.
func (d Definition) withSecretsOf(old Definition) Definition {
	for name := range d {
		if d.Text(name) == Hidden && old[name] != nil {
			d[name] = old[name]
		} else if inner := d.block(name); inner != nil && old[name] != nil {
			d[name] = encode(inner.withSecretsOf(old.block(name)))
		}
	}
	return d
}

// RedactedDefinition returns the main keys of an upstream from the file, without their secrets:
// url, replicas, headers, the tool filters, session_mode, and how callers are identified.
func (u Upstream) RedactedDefinition() Definition {
	d := Definition{"url": encode(strings.TrimSpace(cmp.Or(u.WrittenURL, u.URL)))}
	if len(u.Headers) > 0 {
		d["headers"] = encode(u.Headers)
	}
	if len(u.Replicas) > 0 {
		d["replicas"] = encode(u.Replicas)
	}
	if u.SessionMode != "" {
		d["session_mode"] = encode(string(u.SessionMode))
	}
	if u.PerCaller() {
		d["credentials"] = encode(string(u.CredentialMode))
	}
	if len(u.CallerHeaders) > 0 {
		d["caller_headers"] = encode(u.CallerHeaders)
	}
	if u.IdentityMode == IdentityJWT {
		d["identity"] = encode(string(u.IdentityMode))
	}
	u.Tools.addTo(d)
	return d.Redacted()
}

// String returns the definition as JSON text.
func (d Definition) String() string { return string(encode(d)) }

func encode[T string | []string | map[string]string | Definition | []json.RawMessage](value T) json.RawMessage {
	text, _ := json.Marshal(value) //nolint:errchkjson // strings, and JSON that has been parsed
	return text
}
