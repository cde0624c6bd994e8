package handler

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/operator/admin"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream/oauth"
)

// maxDefinition leaves room for a bundle of CAs.
const maxDefinition = 256 << 10

// readDefinition reads the JSON object of an admin request.
func readDefinition(w http.ResponseWriter, r *http.Request) (config.Definition, error) {
	raw, err := readBody(r.Context(), http.NewResponseController(w), r)
	if err != nil {
		return nil, err
	}
	if len(raw) > maxDefinition {
		return nil, &call.Refusal{Status: http.StatusRequestEntityTooLarge, Message: fmt.Sprintf("the body is larger than %d KiB", maxDefinition>>10)}
	}
	var compact bytes.Buffer
	if json.Compact(&compact, raw) != nil || !utf8.Valid(raw) || !bytes.HasPrefix(compact.Bytes(), []byte("{")) {
		return nil, &config.FieldError{Field: "body", Message: "the body must be one valid JSON object, in UTF-8"}
	}
	definition := config.Definition{}
	gjson.Parse(compact.String()).ForEach(func(key, value gjson.Result) bool {
		if definition[key.Str] != nil {
			err = &config.FieldError{Field: key.Str, Message: fmt.Sprintf("%.80q is given twice", key.Str)}
		}
		definition[key.Str] = json.RawMessage(value.Raw)
		return err == nil
	})
	auditBody(r, definition)
	return definition, err
}

// readTokenResponse reads an OAuth token response, which may have other fields too.
func readTokenResponse(body config.Definition) (oauth.Issued, error) {
	given := func(field string) bool { return body[field] != nil && string(body[field]) != "null" }
	bad := func(field, must string) error {
		return &config.FieldError{Field: field, Message: field + " must be " + must}
	}
	issued := oauth.Issued{Access: body.Text("access_token"), Refresh: body.Text("refresh_token"), Lifetime: oauth.Lifetime(strings.Trim(string(body["expires_in"]), `"`))}
	switch {
	case !oauth.Usable(issued.Access):
		return issued, bad("access_token", `the token alone, without "Bearer" or spaces`)
	case given("token_type") && !strings.EqualFold(body.Text("token_type"), "bearer"):
		return issued, bad("token_type", `"Bearer"`)
	case given("expires_in") && issued.Lifetime == 0:
		return issued, bad("expires_in", "a positive number of seconds")
	}
	for _, field := range []string{"refresh_token", "client_id"} {
		if given(field) && body[field][0] != '"' {
			return issued, bad(field, "a string")
		}
	}
	return issued, nil
}

// parameters reads a query string, and keeps its first mistake.
type parameters struct {
	url.Values
	err error
}

// readParameters refuses a name that is not known, since a mistyped filter would silently match everything.
func readParameters(r *http.Request, known ...string) *parameters {
	values, err := url.ParseQuery(r.URL.RawQuery)
	p := &parameters{Values: values}
	if err != nil {
		p.fail("query", "it is malformed")
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if !slices.Contains(known, name) {
			p.fail(name, "there is no such parameter; the choices are "+strings.Join(known, ", "))
		} else if len(values[name]) > 1 {
			p.fail(name, "it is given twice")
		}
	}
	return p
}

func (p *parameters) fail(name, why string) {
	if p.err == nil {
		p.err = &config.FieldError{Field: name, Message: fmt.Sprintf("%.80s: %s", name, why)}
	}
}

func (p *parameters) limit() int {
	limit, err := strconv.Atoi(cmp.Or(p.Get("limit"), "100"))
	if err != nil || limit < 1 || limit > admin.MaxLimit {
		p.fail("limit", fmt.Sprintf("it must be a number from 1 to %d", admin.MaxLimit))
	}
	return limit
}

// oneOf returns the first choice if the parameter is absent.
func (p *parameters) oneOf(name string, choices ...string) string {
	value := cmp.Or(p.Get(name), choices[0])
	if !slices.Contains(choices, value) {
		p.fail(name, "it must be "+strings.Join(choices, " or "))
	}
	return value
}

func (p *parameters) time(name string) time.Time {
	// An unescaped + in the offset arrives as a space.
	t, err := time.Parse(time.RFC3339, strings.ReplaceAll(p.Get(name), " ", "+"))
	if err != nil && p.Get(name) != "" {
		p.fail(name, "it must be a time such as 2026-01-31T09:00:00Z")
	}
	return t
}
