package config

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kelseyhightower/envconfig"

	"example.com/breakwater/internal/capacity/memory"
	"example.com/breakwater/internal/fleet/secret"
)

const envPrefix = "BREAKWATER_"

// Settings configure this instance. They come from environment variables.
type Settings struct {
	Addr string
	// AdminAddr is where the admin API, the metrics and the dashboard are served, or "" for Addr.
	AdminAddr string
	// TLSCert and TLSKey are the paths of PEM files, or both "".
	TLSCert, TLSKey string
	// TrustedProxies are the proxies whose forwarding headers are trusted to give the client's address.
	TrustedProxies []netip.Prefix
	// RedisIAMCache is zero unless Redis takes IAM tokens as passwords.
	RedisIAMCache ElastiCache
	// RedisWait is how long serve waits for Redis to come up.
	RedisWait time.Duration
	RedisURL  string
	RedisMode string
	KeyPrefix string
	Config    Source
	// StateDir is where the local command saves its embedded store, or "" for the user's state directory.
	StateDir string
	// Scheduler says whether serve also runs the scheduler.
	Scheduler bool
	// AdminToken gives full control, and ViewerToken health and history. Either may be "".
	AdminToken, ViewerToken string
	SecretKey               secret.Keyring
	// URL is the gateway that the operator's commands talk to.
	URL *url.URL
	// PublicURL is the gateway's outside address, or nil.
	PublicURL      *url.URL
	AllowAnonymous bool
	// AllowedOrigins are in the form that browsers send, or "*" for any.
	AllowedOrigins []string
	// AllowedHosts are lower-case host names without ports.
	AllowedHosts []string
	LogLevel     slog.Level
	// ShutdownDelay is how long an instance goes on serving after SIGTERM, before it drains.
	ShutdownDelay, DrainTimeout time.Duration
	// MaxBuffered bounds the bytes of messages in memory. It is zero for the default.
	MaxBuffered int
	// Lambda is set for a function, which is always exposed.
	Lambda bool
}

// DefaultSettings returns the settings of an empty environment.
func DefaultSettings() Settings {
	const addr = "127.0.0.1:8080"
	return Settings{
		Addr: addr, URL: &url.URL{Scheme: "http", Host: addr},
		RedisMode: "standalone", KeyPrefix: "bw", Scheduler: true, DrainTimeout: 30 * time.Second, RedisWait: 30 * time.Second,
	}
}

// Exposed reports whether anyone beyond this machine may reach the gateway.
func (s Settings) Exposed() bool {
	host, _, _ := net.SplitHostPort(s.Addr)
	adminHost, _, _ := net.SplitHostPort(cmp.Or(s.AdminAddr, s.Addr))
	listensOnLoopback := Loopback(host) && Loopback(adminHost)
	published := s.PublicURL != nil && !Loopback(s.PublicURL.Hostname())
	return s.Lambda || !listensOnLoopback || published
}

// Base returns the public URL without a slash at its end, or "" if there is none.
func (s Settings) Base() string {
	if s.PublicURL == nil {
		return ""
	}
	return strings.TrimSuffix(s.PublicURL.String(), "/")
}

// Loopback reports whether host, a name or an address, can only mean this machine.
func Loopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}

// environment holds the variables as text. With typed fields, envconfig would
// print a bad value even if it is a secret. With name tags, it would fall back on
// variables without the prefix.
type environment struct {
	Addr           string
	RedisURL       string `split_words:"true"`
	RedisMode      string `split_words:"true"`
	KeyPrefix      string `split_words:"true"`
	Config         string
	StateDir       string `split_words:"true"`
	Scheduler      string
	AdminToken     string `split_words:"true"`
	ViewerToken    string `split_words:"true"`
	SecretKey      string `split_words:"true"`
	URL            string
	PublicURL      string `split_words:"true"`
	AllowAnonymous string `split_words:"true"`
	AllowedOrigins string `split_words:"true"`
	AllowedHosts   string `split_words:"true"`
	LogLevel       string `split_words:"true"`
	DrainTimeout   string `split_words:"true"`
	MaxBuffered    string `split_words:"true"`
	LambdaMode     string `split_words:"true"`
	AdminAddr      string `split_words:"true"`
	TLSCert        string `split_words:"true"`
	TLSKey         string `split_words:"true"`
	TrustedProxies string `split_words:"true"`
	RedisWait      string `split_words:"true"`
	RedisIAMCache  string `split_words:"true"`
	ShutdownDelay  string `split_words:"true"`
}

// LoadSettings reads the BREAKWATER_ variables. An empty one counts as unset.
// resolve may replace the values of those that hold secrets.
func LoadSettings(resolve func(values ...*string) error) (Settings, error) {
	var env environment
	if err := envconfig.Process(strings.TrimSuffix(envPrefix, "_"), &env); err != nil {
		return Settings{}, fmt.Errorf("read the environment: %w", err)
	}
	if err := resolve(&env.RedisURL, &env.AdminToken, &env.ViewerToken, &env.SecretKey); err != nil {
		return Settings{}, err
	}
	s := DefaultSettings()
	s.Config, s.RedisURL = Source(env.Config), strings.TrimSpace(env.RedisURL)
	s.StateDir = strings.TrimSpace(env.StateDir)
	s.AdminToken, s.ViewerToken = strings.TrimSpace(env.AdminToken), strings.TrimSpace(env.ViewerToken)
	s.TLSCert, s.TLSKey = strings.TrimSpace(env.TLSCert), strings.TrimSpace(env.TLSKey)
	if (s.TLSCert == "") != (s.TLSKey == "") {
		return s, errors.New("BREAKWATER_TLS_CERT and BREAKWATER_TLS_KEY go together; set both to the paths of PEM files")
	}
	return s, errors.Join(
		variable("ADDR", env.Addr, listenAddress, &s.Addr),
		variable("ADMIN_ADDR", env.AdminAddr, listenAddress, &s.AdminAddr),
		variable("TRUSTED_PROXIES", env.TrustedProxies, listOf(network), &s.TrustedProxies),
		variable("REDIS_IAM_CACHE", env.RedisIAMCache, elastiCache(s.RedisURL), &s.RedisIAMCache),
		variable("REDIS_WAIT", env.RedisWait, duration, &s.RedisWait),
		variable("SHUTDOWN_DELAY", env.ShutdownDelay, duration, &s.ShutdownDelay),
		variable("REDIS_MODE", env.RedisMode, oneOf("standalone", "cluster", "sentinel"), &s.RedisMode),
		variable("KEY_PREFIX", env.KeyPrefix, keyPrefix, &s.KeyPrefix),
		variable("SCHEDULER", env.Scheduler, flag, &s.Scheduler),
		variable("SECRET_KEY", env.SecretKey, func(v value) (secret.Keyring, error) { return secret.Parse(v.text) }, &s.SecretKey),
		variable("URL", env.URL, webURL, &s.URL),
		variable("PUBLIC_URL", env.PublicURL, webURL, &s.PublicURL),
		variable("ALLOW_ANONYMOUS", env.AllowAnonymous, flag, &s.AllowAnonymous),
		variable("ALLOWED_ORIGINS", env.AllowedOrigins, listOf(origin), &s.AllowedOrigins),
		variable("ALLOWED_HOSTS", env.AllowedHosts, listOf(hostName), &s.AllowedHosts),
		variable("LOG_LEVEL", env.LogLevel, logLevel, &s.LogLevel),
		variable("DRAIN_TIMEOUT", env.DrainTimeout, duration, &s.DrainTimeout),
		variable("MAX_BUFFERED", env.MaxBuffered, bufferLimit, &s.MaxBuffered),
		variable("LAMBDA_MODE", env.LambdaMode, oneOf("stream", "buffered"), new(string)),
		misspelled(),
	)
}

// variable parses the text of one variable into a field, unless the text is empty.
func variable[T any](name, text string, parse func(value) (T, error), field *T) (err error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return nil
	}
	*field, err = parse(value{text: text, written: text})
	if err != nil {
		return fmt.Errorf("%s%s: %w", envPrefix, name, err)
	}
	return nil
}

// LambdaStreams reports whether a Lambda function streams its responses. It is read apart from the
// other settings, because a function has to know how to respond in order to report a mistake in them.
func LambdaStreams() bool { return strings.TrimSpace(os.Getenv(envPrefix+"LAMBDA_MODE")) != "buffered" }

// Variables returns the names of all settings, without their prefix.
func Variables() []string {
	var names strings.Builder
	_ = envconfig.Usagef("", new(environment), &names, "{{range .}}{{usage_key .}} {{end}}") // both are constants
	return strings.Fields(names.String())
}

// misspelled refuses near misses only. Other names with the prefix are common:
// Kubernetes adds some for a service called breakwater, and a config file may
// refer to any.
func misspelled() error {
	// TLS_KEY is left out, since unrelated names such as OPS_KEY are only two edits away.
	// A typo in it is caught anyway, because TLS_CERT is refused without it.
	names := slices.DeleteFunc(Variables(), func(name string) bool { return name == "TLS_KEY" })
	var errs []error
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		if short, ours := strings.CutPrefix(name, envPrefix); ours {
			if best, edits := nearest(short, names); edits <= min(2, len(best)/3) && best != short {
				errs = append(errs, fmt.Errorf("unknown variable %s; did you mean %s%s?", name, envPrefix, best))
			}
		}
	}
	return errors.Join(errs...)
}

func listenAddress(v value) (string, error) {
	_, port, err := net.SplitHostPort(v.text)
	if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil {
		return "", fmt.Errorf("%q is not a host and port such as 127.0.0.1:8080", v.written)
	}
	return v.text, nil
}

// Braces would move keys to other slots of a Redis Cluster.
var validPrefix = regexp.MustCompile(`^[A-Za-z0-9_.:-]{1,64}$`)

func keyPrefix(v value) (string, error) {
	if !validPrefix.MatchString(v.text) {
		return "", fmt.Errorf("%q must be up to 64 letters, digits and the signs _ . : -", v.written)
	}
	return v.text, nil
}

var byteSize = regexp.MustCompile(`^(?i)(\d{1,13}) ?(?:([kmg])(i?))?b?$`)

// bufferLimit reads a number of bytes, as Go, Docker and Kubernetes write one: 256MiB, 256Mi, 256M or 268435456.
func bufferLimit(v value) (int, error) {
	match := byteSize.FindStringSubmatch(strings.ToLower(v.text))
	if match == nil {
		return 0, fmt.Errorf("%q is not a size such as 256MiB or 1GiB, with a whole number", v.written)
	}
	size, _ := strconv.ParseFloat(match[1], 64) // the pattern has only digits
	base := map[string]float64{"i": 1024, "": 1000}[match[3]]
	size *= math.Pow(base, map[string]float64{"k": 1, "m": 2, "g": 3}[match[2]])
	if size < memory.MinLimit || size > memory.MaxLimit {
		return 0, fmt.Errorf("%q is not a size from 1MiB to 1024GiB; a number without a unit is bytes", v.written)
	}
	return int(size), nil
}

func webURL(v value) (*url.URL, error) {
	text, err := address("http", "https")(v)
	if err != nil {
		return nil, err
	}
	return url.Parse(text)
}

func logLevel(v value) (level slog.Level, err error) {
	v.text = strings.ToLower(v.text)
	name, err := oneOf("debug", "info", "warn", "error")(v)
	if err != nil {
		return 0, err
	}
	return level, level.UnmarshalText([]byte(name))
}

func listOf[T any](parse func(string) (T, error)) func(value) ([]T, error) {
	return func(v value) (list []T, _ error) {
		for text := range strings.FieldsSeq(strings.ReplaceAll(v.text, ",", " ")) {
			item, err := parse(strings.ToLower(text))
			if err != nil {
				return nil, err
			}
			list = append(list, item)
		}
		return list, nil
	}
}

func network(text string) (netip.Prefix, error) {
	if address, err := netip.ParseAddr(text); err == nil {
		return address.Prefix(address.BitLen())
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		return prefix, fmt.Errorf("%q is neither an address nor a network such as 10.0.0.0/8", text)
	}
	return prefix, nil
}

func origin(text string) (string, error) {
	if text == "*" {
		return text, nil
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme == "" || u.Host == "" || strings.Trim(u.Path, "/") != "" || strings.Contains(u.Host, "*") {
		return "", fmt.Errorf("%q is not an origin such as https://app.example.com", text)
	}
	return OriginOf(u), nil
}

// OriginOf returns the Origin header that a browser sends from a page at u.
func OriginOf(u *url.URL) string {
	host := u.Host
	if u.Scheme == "https" && u.Port() == "443" || u.Scheme == "http" && u.Port() == "80" {
		host = strings.TrimSuffix(host, ":"+u.Port())
	}
	return strings.ToLower(u.Scheme + "://" + host)
}

func hostName(text string) (string, error) {
	u, err := url.Parse("//" + text)
	if err != nil || u.Host != text || u.Hostname() == "" || strings.Contains(text, "*") {
		return "", fmt.Errorf("%q is not a host name such as mcp.example.com", text)
	}
	return u.Hostname(), nil
}
