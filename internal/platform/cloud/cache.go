package cloud

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"example.com/breakwater/internal/config"
)

// CacheTokens makes the passwords of ElastiCache's IAM authentication, as the gateway's own AWS identity.
type CacheTokens struct{ Cache config.ElastiCache }

// Token implements statestore.TokenSource. A token is a signed URL without its scheme, and lasts 15 minutes.
func (c CacheTokens) Token(ctx context.Context, user string) (string, error) {
	cfg, err := sdkConfig()
	if err != nil {
		return "", fmt.Errorf("read the AWS settings for IAM authentication: %w", err)
	}
	credentials, err := cfg.Credentials.Retrieve(ctx)
	if err != nil {
		return "", fmt.Errorf("get AWS credentials for IAM authentication: %w", err)
	}
	query := url.Values{"Action": {"connect"}, "User": {user}, "X-Amz-Expires": {"900"}}
	if c.Cache.Serverless {
		query.Set("ResourceType", "ServerlessCache")
	}
	request := &http.Request{Method: http.MethodGet, Header: http.Header{}, URL: &url.URL{Scheme: "http", Host: c.Cache.Name, Path: "/", RawQuery: query.Encode()}}
	signed, _, err := v4.NewSigner().PresignHTTP(ctx, credentials, request, fmt.Sprintf("%x", sha256.Sum256(nil)), "elasticache", c.Cache.Region, time.Now())
	return strings.TrimPrefix(signed, "http://"), err
}
