package upstream

// A bridge tells the gateway why the server behind it has failed, which a bare 502 would not.
const (
	// CauseHeader is set on a bridge's error response. Its value is percent-encoded as by url.PathEscape,
	// and completes the sentence "The upstream ...".
	CauseHeader = "Breakwater-Cause"
	// SettingHeader may go with CauseHeader, and names the config key that cures the failure.
	SettingHeader = "Breakwater-Setting"
	// CauseEvent is the name of the last event on a stream that a bridge cannot finish. Its data is the cause, not encoded.
	CauseEvent = "breakwater-cause"
)
