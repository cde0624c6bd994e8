package upstream

import (
	"fmt"
	"net/url"
)

// A bridge tells the gateway why the server behind it has failed, which a bare 502 would not.
const (
	// CauseHeader is set on a bridge's error response. Its value is percent-encoded as by url.PathEscape,
	// and completes the sentence "The upstream ...".
	CauseHeader = "Breakwater-Cause"
	// SettingHeader may go with CauseHeader, and names the config key that cures the failure.
	SettingHeader = "Breakwater-Setting"
	// CauseEvent is the name of the last event on a stream that a bridge cannot finish. Its data is the cause, not encoded.
	CauseEvent = "breakwater-cause"
	// ProcessHeader is set on a bridge's answer to a handshake if that has started a process.
	ProcessHeader = "Breakwater-Process"
)

// addBridgeCause replaces the error's description with the cause that a bridge has sent, if there is one.
func (r *Response) addBridgeCause(e *Error) {
	if cause, err := url.PathUnescape(r.http.Header.Get(CauseHeader)); err == nil && cause != "" {
		r.client.isBridge.Store(true)
		e.Description, e.Setting = r.redactor().cause(cause), fmt.Sprintf("%.40s", r.http.Header.Get(SettingHeader))
	}
}

// IsBridge reports whether the server has ever failed in the way that only a bridge does.
func (t *Transport) IsBridge() bool { return t.isBridge.Load() }

// startedProcess reads ProcessHeader. r may be nil.
func (r *Response) startedProcess() bool { return r != nil && r.http.Header.Get(ProcessHeader) != "" }
