package authserver

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/url"
	"time"

	"example.com/breakwater/internal/people/browser"
	"example.com/breakwater/internal/people/grant"
	"example.com/breakwater/internal/people/oauthclient"
)

func readForm(w http.ResponseWriter, r *http.Request) (url.Values, error) {
	if browser.ParseForm(w, r) != nil || len(r.PostForm) == 0 {
		return nil, invalidRequest("the body must be a form of at most 32 KiB, sent as application/x-www-form-urlencoded")
	}
	return r.PostForm, checkSingle(r.PostForm)
}

func (s *Server) token(w http.ResponseWriter, r *http.Request) error {
	form, err := readForm(w, r)
	if err != nil {
		return err
	}
	// Some libraries send the id as HTTP Basic, even without a secret.
	user, _, _ := r.BasicAuth()
	user, _ = url.QueryUnescape(user)
	clientID := cmp.Or(form.Get("client_id"), user)
	request := grant.Request{Client: oauthclient.FingerprintOf(clientID)}
	if request.Resource, err = s.resourceOf(form.Get("resource"), clientID); err != nil {
		return err
	}
	var tokens grant.Tokens
	switch grantType := form.Get("grant_type"); {
	case grantType != codeGrant && grantType != refreshGrant:
		err = refusal("unsupported_grant_type", "grant_type must be authorization_code or refresh_token")
	case clientID == "":
		err = invalidRequest("client_id is required")
	case grantType == refreshGrant:
		tokens, err = s.Grants.Refresh(r.Context(), form.Get("refresh_token"), request)
	default:
		tokens, err = s.Grants.Redeem(r.Context(), grant.Redemption{
			Request: request, Code: form.Get("code"), Verifier: form.Get("code_verifier"), Redirect: form.Get("redirect_uri"),
		})
	}
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, struct {
		Access    string `json:"access_token"`
		Type      string `json:"token_type"`
		ExpiresIn int    `json:"expires_in"`
		Refresh   string `json:"refresh_token"`
	}{tokens.Access, "Bearer", int(tokens.Lifetime / time.Second), tokens.Refresh})
	return nil
}

// revoke asks for no client id. Whoever has a token may revoke it, such as someone who has found a leaked one.
func (s *Server) revoke(w http.ResponseWriter, r *http.Request) error {
	form, err := readForm(w, r)
	if err != nil {
		return err
	} else if form.Get("token") == "" {
		return invalidRequest("token is required")
	}
	if err := s.Grants.Revoke(r.Context(), form.Get("token")); err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, struct{}{})
	return nil
}

// register makes every client a public one, whatever it has asked for, as RFC 7591 allows.
func (s *Server) register(w http.ResponseWriter, r *http.Request) error {
	var asked oauthclient.Metadata
	browser.LimitBody(w, r)
	if json.NewDecoder(r.Body).Decode(&asked) != nil {
		return oauthclient.Invalid("the body must be client metadata in JSON of at most 32 KiB, with redirect_uris as a list of strings")
	}
	id, accepted, err := oauthclient.Register(asked)
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusCreated, struct {
		ID string `json:"client_id"`
		oauthclient.Metadata
		AuthMethod    string   `json:"token_endpoint_auth_method"`
		GrantTypes    []string `json:"grant_types"`
		ResponseTypes []string `json:"response_types"`
	}{id, accepted, noClientAuth, []string{codeGrant, refreshGrant}, []string{"code"}})
	return nil
}
