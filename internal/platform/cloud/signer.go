package cloud

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/upstream"
)

// Signer signs an upstream's requests as the gateway's own AWS identity, or as a role that it assumes.
type Signer struct {
	settings config.SigV4
	signer   *v4.Signer
	// identity returns the region and the credentials.
	identity func() (aws.Config, error)
}

// NewSigner returns a signer, which gets its credentials when it first needs them.
func NewSigner(settings config.SigV4) *Signer {
	identity := sync.OnceValues(func() (aws.Config, error) {
		cfg, err := sdkConfig()
		cfg.Region = cmp.Or(settings.Region, cfg.Region)
		if err == nil && cfg.Region == "" {
			err = errors.New("neither aws_sigv4 nor AWS_REGION names a region")
		}
		if err == nil && settings.Role != "" {
			role := stscreds.NewAssumeRoleProvider(sts.NewFromConfig(cfg), settings.Role, func(o *stscreds.AssumeRoleOptions) {
				o.RoleSessionName = "breakwater"
			})
			cfg.Credentials = aws.NewCredentialsCache(role, func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = time.Minute })
		}
		return cfg, err
	})
	return &Signer{settings, v4.NewSigner(), identity}
}

// Authorize implements upstream.Authorizer.
func (s *Signer) Authorize(ctx context.Context, req *http.Request, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, fetchTime)
	defer cancel()
	cfg, err := s.identity()
	var credentials aws.Credentials
	if err == nil {
		credentials, err = cfg.Credentials.Retrieve(ctx)
	}
	if err == nil {
		sum := sha256.Sum256(body)
		payload := hex.EncodeToString(sum[:])
		if s.settings.Service == "vpc-lattice-svcs" { // VPC Lattice rejects a signed payload
			payload = "UNSIGNED-PAYLOAD"
		}
		req.URL, req.Header = new(*req.URL), req.Header.Clone()
		req.Header.Set("X-Amz-Content-Sha256", payload)
		err = s.signer.SignHTTP(ctx, credentials, req, payload, s.settings.Service, cfg.Region, time.Now())
	}
	if _, gaveUp := errors.AsType[*retry.MaxAttemptsError](err); s.settings.Role != "" && (gaveUp || errors.Is(err, context.DeadlineExceeded)) {
		return &upstream.Error{Fault: upstream.IssuerUnavailable, Description: "needs AWS credentials, and STS is not answering", Err: err}
	}
	if err != nil {
		return &upstream.Error{Fault: upstream.NoCredentials, Description: "needs an AWS signature that the gateway cannot make (its log says why)", Err: err}
	}
	return nil
}
