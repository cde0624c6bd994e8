// Package config reads the gateway's settings from the environment and its
// upstreams from the config file.
//
// A file is read in three steps. parseSyntax turns JSON, YAML or TOML into a tree of nodes.
// documentParser finds the sections and the servers in that tree. entryParser converts each
// server's keys to the gateway's spelling, and upstreamParser stores their values. An upstream
// from the admin API goes only through upstreamParser.
//
// A mistake is wrong text, and is wrong on every machine. A problem is the reason why one section
// cannot be used, such as a variable that is not set here. A warning stops nothing.
package config

import (
	"cmp"
	"time"

	"example.com/breakwater/internal/protocol/wire"
)

// Config is the content of a config file.
type Config struct {
	// Upstreams are in the order of the file.
	Upstreams []Upstream
	// NotifyURL is the webhook for events, or "". It may hold a secret.
	NotifyURL string
	Access    Access
	ToolSets  map[string]*ToolSet
	History   History
	// MaxToolName is the longest name of a tool or prompt on /mcp, or zero for the default.
	MaxToolName int
	// Problem says why a setting outside the upstreams cannot be used, such as an unset variable.
	Problem string
	// Mistakes lists the mistakes in upstreams' entries, as FILE:LINE: MESSAGE. An upstream with a mistake also has a Problem.
	Mistakes []string
	// Warnings are about what is ignored, or may not mean what its author thinks.
	Warnings []string
	// Stale names the upstreams that keep their settings from an earlier config, and says why. Only WithLastGood sets it.
	Stale string

	// Definitions holds each upstream in the form that the admin API takes, with its secrets. Only LoadPortable fills it in.
	Definitions map[string]Definition

	// template holds the file's defaults for upstreams from the admin API.
	template *Upstream
	// variables names the variables that the file uses.
	variables []string
}

// StartupMode is the admin state that an upstream has until one is stored.
type StartupMode string

// The values of startup_mode.
const (
	Active      StartupMode = "active"
	LazyLoading StartupMode = "lazy_loading"
	Quarantined StartupMode = "quarantined"
	Disabled    StartupMode = "disabled"
)

// Translation is the key "bridge". It says whether a client that supports both eras is steered to the upstream's era (auto), or has its calls translated (always).
type Translation string

// The values of Translation. The zero value is TranslateAuto.
const (
	TranslateAuto   Translation = "auto"
	TranslateAlways Translation = "always"
)

// SessionMode says which clients share a session or a process of a legacy upstream.
type SessionMode string

// The values of session_mode. The zero value is PerClient.
const (
	PerClient SessionMode = "per_client"
	Shared    SessionMode = "shared"
)

// NameLimit returns MaxToolName. With the default, a client can add its own prefix and stay under a limit of 64.
func (c Config) NameLimit() int { return cmp.Or(c.MaxToolName, 48) }

// SessionTTL returns how long a session on /mcp lasts unused.
func (c Config) SessionTTL() time.Duration { return c.defaults().SessionTTL }

// defaults returns the values that an upstream from the admin API starts with.
func (c Config) defaults() Upstream {
	if c.template == nil {
		return NewUpstream("", "")
	}
	return *c.template
}

// Upstream describes one MCP server. A zero timeout means no limit, and a zero
// threshold or interval turns its feature off.
type Upstream struct {
	Name string
	Connection
	// WrittenURL is the URL before each ${VAR} was replaced, or "" if it had none.
	WrittenURL string
	// Bridged is set for a server that needs a bridge. Once URL is a bridge's address, Behind identifies the server.
	Bridged *Bridged
	Behind  string
	// BehindSSE is the connection to the HTTP+SSE server behind the bridge at URL, or nil.
	BehindSSE *Connection
	// Problem says why the upstream cannot be used as configured, such as an
	// unset variable. It affects no other upstream, and holds no secret.
	Problem string
	// Warning names the entry's keys that the gateway ignores.
	Warning string
	// mistake is the entry's first line in Config.Mistakes, or "".
	mistake string
	// restrictionUnread is set if a key that restricts the upstream could not be read.
	restrictionUnread bool

	// Protocol is the only protocol version to use, or "" for any.
	Protocol    wire.Version
	StartupMode StartupMode
	Translation Translation
	// PinTools hides a new or changed tool until it is approved.
	PinTools     bool
	Tools        ToolFilter
	ToolSettings *ToolSettings

	CredentialMode CredentialMode
	// CallerHeaders are keyed by canonical header name. With PerCallerCredentials and none of them, callers sign in with OAuth.
	CallerHeaders map[string]string
	IdentityMode  IdentityMode

	ConnectTimeout time.Duration
	ListTimeout    time.Duration
	CallTimeout    time.Duration

	FailureThreshold int
	MaxBackoff       time.Duration

	// HoldTimeout is how long into an outage calls wait for the upstream.
	HoldTimeout time.Duration
	Balance     Balance
	// KeepResult is how long the answer of a call whose client has gone is kept.
	KeepResult time.Duration
	// MaxConcurrency caps the calls in flight over the whole fleet, unless it is zero. A call above it waits for up to QueueTimeout.
	MaxConcurrency int
	QueueTimeout   time.Duration

	HealthCheckInterval  time.Duration
	ToolSyncInterval     time.Duration
	UnstableInterval     time.Duration
	ProbeTimeout         time.Duration
	AutoDisableThreshold int
	AutoDisableAfter     time.Duration
	AutoRecover          bool

	SessionMode    SessionMode
	HealSessions   bool
	OnSessionReset ResetPolicy
	SessionTTL     time.Duration
}

// Connection says where an upstream is and how to sign in. Any of its fields
// may hold a secret.
type Connection struct {
	URL string
	// Replicas are more URLs of the same server. With ResolveReplicas, each address of each URL's host is an endpoint.
	Replicas        []string
	ResolveReplicas bool
	// NotRunStatuses are the statuses with which the server's balancer says that a request never arrived.
	NotRunStatuses []int
	// Headers are keyed by canonical header name.
	Headers map[string]string
	// CA, ClientCert and ClientKey are PEM text.
	CA, ClientCert, ClientKey string
	// Proxy overrides the proxy variables of the environment.
	Proxy string
	// SigV4 has a Service if requests are to be signed for AWS.
	SigV4 SigV4
	OAuth OAuth
	// BridgedSecrets are the secrets of the server behind the bridge at URL. They are not sent, only hidden in errors.
	BridgedSecrets []string
}

// HasFixedCredentials reports whether something other than OAuth fills the Authorization header.
func (c Connection) HasFixedCredentials() bool {
	_, header := c.Headers["Authorization"]
	return header || c.SigV4.Service != "" || userInfo.MatchString(c.URL)
}

// SigV4 says how to sign requests to an upstream behind IAM.
type SigV4 struct {
	// An empty Region means the gateway's own.
	Service, Region string
	// Role is the ARN of a role to assume, or "".
	Role string
}

// NewUpstream returns an upstream with every other key at its default.
func NewUpstream(name, url string) Upstream {
	return Upstream{
		Name:                 name,
		Connection:           Connection{URL: url},
		StartupMode:          Active,
		ConnectTimeout:       60 * time.Second,
		ListTimeout:          30 * time.Second,
		CallTimeout:          180 * time.Second,
		FailureThreshold:     5,
		MaxBackoff:           5 * time.Minute,
		HoldTimeout:          30 * time.Second,
		QueueTimeout:         30 * time.Second,
		HealthCheckInterval:  30 * time.Second,
		ToolSyncInterval:     10 * time.Minute,
		UnstableInterval:     10 * time.Second,
		ProbeTimeout:         5 * time.Second,
		AutoDisableThreshold: 3,
		AutoDisableAfter:     15 * time.Minute,
		HealSessions:         true,
		SessionTTL:           24 * time.Hour,
	}
}
