package lambda

import (
	"cmp"
	"net/http"
	"strings"

	"example.com/breakwater/internal/platform"
)

// response is what the buffered and the streamed response writers share.
type response struct {
	frontEnd frontEnd
	header   http.Header
	status   int
	// refused is set once a write has been too large.
	refused bool
}

func (r *response) Header() http.Header { return r.header }

func (r *response) WriteHeader(status int) { r.status = cmp.Or(r.status, status) }

// checkSize returns an error if the front end cannot carry a response of that size.
// Until the first such error, it keeps reserve bytes free for the error message.
func (r *response) checkSize(size, reserve int) error {
	limit := r.frontEnd.maxSize
	if !r.refused {
		limit -= reserve
	}
	if size > limit {
		r.refused = true
		return &platform.TooLarge{FrontEnd: r.frontEnd.name, Limit: r.frontEnd.maxSize}
	}
	return nil
}

// flatten joins repeated headers, for the front ends that take one value per name. Cookies cannot be joined.
func flatten(header http.Header) (joined map[string]string, cookies []string) {
	joined = make(map[string]string, len(header))
	for name, values := range header {
		if name != "Set-Cookie" {
			joined[name] = strings.Join(values, ", ")
		}
	}
	return joined, header["Set-Cookie"]
}
