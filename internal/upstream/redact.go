package upstream

import (
	"net/http"
	"slices"
	"strings"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/protocol/wire"
)

// Servers often quote the request in an error, with its URL and headers. So every
// error is searched for the gateway's secrets here, before any other code sees it.

// redactFrame hides the secrets in a JSON-RPC error or a failed tool result. It leaves any other frame as it is.
func (r *Response) redactFrame(f *Frame) error {
	if !f.Message.Failed && (f.Message.Kind != wire.Response || !wire.IsToolError(f.Event.Data)) {
		return nil
	}
	if err := f.Buffer(); err != nil {
		return err
	}
	f.Message = r.redact(f.Message)
	f.Event.Data = f.Message.Raw
	return nil
}

// redact hides the secrets in the body of an error, which need not be JSON-RPC.
func (r *Response) redact(m wire.Message) wire.Message {
	secrets := r.secrets()
	return m.MapText(func(text string) string { return config.Hide(text, secrets...) })
}

func (r *Response) secrets() []string {
	secrets := slices.Clone(r.client.Secrets)
	if renewer, ok := r.client.Authorizer.(Renewer); ok {
		secrets = append(secrets, renewer.Secrets()...)
	}
	// An Authorizer may have replaced its credentials since it added these.
	for _, name := range []string{"Authorization", "X-Amz-Security-Token"} {
		sent := r.http.Request.Header.Get(name)
		_, afterScheme, _ := strings.Cut(sent, " ")
		secrets = append(secrets, sent, afterScheme)
	}
	sentCookies, _ := http.ParseCookie(r.http.Request.Header.Get("Cookie")) // it fails if there are none
	for _, cookie := range sentCookies {
		secrets = append(secrets, cookie.Value)
	}
	return secrets
}
