package upstream

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/protocol/wire"
)

// redactor hides the secrets of one request. Servers often quote the request in an error, with
// its URL and headers. So every error goes through a redactor before any other code sees it.
type redactor struct {
	client *Client
	sent   *http.Request
}

func (r *Response) redactor() redactor { return redactor{&r.client, r.http.Request} }

// frame hides the secrets in a JSON-RPC error or a failed tool result. It leaves any other frame as it is.
func (r redactor) frame(f *Frame) error {
	isError := f.Message.Failed || (f.Message.Kind == wire.Response && wire.IsToolError(f.Event.Data))
	if !isError {
		return nil
	}
	if err := f.Buffer(); err != nil {
		return err
	}
	f.Message = r.message(f.Message)
	f.Event.Data = f.Message.Raw
	return nil
}

// message hides the secrets in the body of an error, which need not be JSON-RPC.
func (r redactor) message(m wire.Message) wire.Message {
	secrets := r.secrets()
	return m.MapText(func(text string) string { return config.Hide(text, secrets...) })
}

// cause hides the secrets in the cause that a bridge gives for a failure, and shortens it to fit an error message.
func (r redactor) cause(cause string) string {
	return fmt.Sprintf("%.1200s", config.Hide(cause, r.secrets()...))
}

func (r redactor) secrets() []string {
	secrets := slices.Clone(r.client.Secrets)
	if renewer, ok := r.client.Authorizer.(Renewer); ok {
		secrets = append(secrets, renewer.Secrets()...)
	}
	// An Authorizer may have replaced its credentials since it added these.
	for _, name := range []string{"Authorization", "X-Amz-Security-Token", config.IdentityHeader} {
		sent := r.sent.Header.Get(name)
		_, afterScheme, _ := strings.Cut(sent, " ")
		secrets = append(secrets, sent, afterScheme)
	}
	sentCookies, _ := http.ParseCookie(r.sent.Header.Get("Cookie")) // it fails if there are none
	for _, cookie := range sentCookies {
		secrets = append(secrets, cookie.Value)
	}
	return secrets
}
