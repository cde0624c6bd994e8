package statestore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// retryBackoff is short, since a retry here only helps with a stale connection.
const retryBackoff = 50 * time.Millisecond

// maxIdle is well short of when a NAT silently drops an idle connection, such as that of a frozen function.
const maxIdle = time.Minute

// The client prints each failed dial. The store logs once that Redis does not answer.
var silenceClient = sync.OnceFunc(logging.Disable)

// connect returns a client that has yet to dial. Compared with the library's
// defaults it gives up early, since callers can go on without it, and it opens a
// connection in one round trip.
func connect(options Options) (redis.UniversalClient, error) {
	mode, address := options.Mode, options.URL
	silenceClient()
	if err := checkURL(address); err != nil {
		return nil, err
	}
	noMaintenance := &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	switch mode {
	case "", "standalone":
		o, err := redis.ParseURL(address)
		if err != nil {
			return nil, err
		}
		o.Protocol, o.DisableIdentity, o.ContextTimeoutEnabled, o.DialerRetries = 2, true, true, 1
		o.MaxRetryBackoff, o.ConnMaxIdleTime = cmp.Or(o.MaxRetryBackoff, retryBackoff), cmp.Or(o.ConnMaxIdleTime, maxIdle)
		o.MaintNotificationsConfig = noMaintenance
		o.CredentialsProviderContext, o.ConnMaxLifetime = options.credentials(o.Username), options.connectionLifetime(o.ConnMaxLifetime)
		return redis.NewClient(o), nil
	case "cluster":
		o, err := redis.ParseClusterURL(address)
		if err != nil {
			return nil, err
		}
		o.Protocol, o.DisableIdentity, o.ContextTimeoutEnabled, o.DialerRetries = 2, true, true, 1
		o.MaxRetryBackoff, o.ConnMaxIdleTime = cmp.Or(o.MaxRetryBackoff, retryBackoff), cmp.Or(o.ConnMaxIdleTime, maxIdle)
		o.MaintNotificationsConfig = noMaintenance
		// A master that died sends no redirect, so its successor has to be looked for.
		o.ClusterStateReloadInterval = 5 * time.Second
		o.CredentialsProviderContext, o.ConnMaxLifetime = options.credentials(o.Username), options.connectionLifetime(o.ConnMaxLifetime)
		return redis.NewClusterClient(o), nil
	case "sentinel":
		o, err := redis.ParseFailoverURL(address)
		if err != nil {
			return nil, err
		}
		if o.MasterName == "" {
			return nil, errors.New("in sentinel mode the URL needs ?master_name=NAME")
		}
		o.Protocol, o.DisableIdentity, o.ContextTimeoutEnabled, o.DialerRetries = 2, true, true, 1
		o.MaxRetryBackoff, o.ConnMaxIdleTime = cmp.Or(o.MaxRetryBackoff, retryBackoff), cmp.Or(o.ConnMaxIdleTime, maxIdle)
		o.CredentialsProviderContext, o.ConnMaxLifetime = options.credentials(o.Username), options.connectionLifetime(o.ConnMaxLifetime)
		return redis.NewFailoverClient(o), nil
	default:
		return nil, fmt.Errorf("unknown Redis mode %q", mode)
	}
}

// TokenSource makes passwords that expire, such as those of IAM authentication.
type TokenSource interface {
	// Token returns the password with which the user opens one connection now.
	Token(ctx context.Context, user string) (string, error)
}

// maxTokenLifetime is short of the 12 hours after which ElastiCache closes a connection that was opened with a token.
const maxTokenLifetime = 11 * time.Hour

// credentials returns the function that gives each connection a new token, or nil if the password is in the URL.
func (o Options) credentials(user string) func(context.Context) (string, string, error) {
	if o.Tokens == nil {
		return nil
	}
	return func(ctx context.Context) (string, string, error) {
		token, err := o.Tokens.Token(ctx, user)
		return user, token, err
	}
}

// connectionLifetime returns how long a connection may be used. Zero is no limit.
func (o Options) connectionLifetime(fromURL time.Duration) time.Duration {
	if o.Tokens == nil {
		return fromURL
	}
	return cmp.Or(fromURL, maxTokenLifetime)
}

// checkURL catches the mistakes for which the client would quote a password:
// with an unescaped / ? or # in it, its end is read as a path, option or fragment.
func checkURL(address string) error {
	u, err := url.Parse(address)
	scheme, _, _ := strings.Cut(address, "://")
	switch {
	case scheme == address || !slices.Contains([]string{"redis", "rediss", "unix"}, scheme):
		return errors.New("the URL must begin with redis://, rediss:// or unix://")
	case err != nil, u.User == nil && strings.Contains(address, "@") && !u.Query().Has("password"):
		return errors.New("the URL is malformed; check the port, and percent-encode special characters in the password")
	}
	return nil
}

// Describe returns where a Redis URL points, without its credentials.
func Describe(address string) string {
	u, err := url.Parse(address)
	if err != nil || checkURL(address) != nil {
		return "the given URL"
	}
	return u.Scheme + "://" + u.Host + u.Path
}

// tripsFor returns how many round trips may be under way at once. A URL can ask for fewer connections than that.
func tripsFor(address string) int {
	trips := maxTrips
	u, _ := url.Parse(address) // connect has checked it
	for _, option := range []string{"pool_size", "max_active_conns"} {
		if size, _ := strconv.Atoi(u.Query().Get(option)); size > 0 {
			trips = min(trips, size)
		}
	}
	return trips
}
