// Package cloud reads documents and secrets from AWS, and signs requests for it.
// Until one of these is asked for, it looks for no credentials.
package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"

	"example.com/breakwater/internal/config"
)

// fetchTime is short, since on Lambda a call waits for the config to be read again.
const fetchTime = 5 * time.Second

// account is the SDK's usual chain of settings and credentials. Its requests are
// rare, so it keeps no connection that could go dead in a freeze.
var account = sync.OnceValues(func() (aws.Config, error) {
	client := awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) { t.DisableKeepAlives = true })
	return awsconfig.LoadDefaultConfig(context.Background(), awsconfig.WithHTTPClient(client))
})

// Load reads the config from wherever its source says.
func Load(ctx context.Context, source config.Source) (config.Config, error) {
	var fetch func(context.Context, aws.Config, string) ([]byte, error)
	switch {
	case strings.HasPrefix(string(source), "s3://"):
		fetch = object
	case isSecret(string(source)):
		fetch = secret
	default:
		return source.Load()
	}
	data, err := with(ctx, string(source), fetch)
	if err != nil {
		return config.Config{}, err
	}
	return source.Parse(data)
}

// Resolve replaces each value that is a secret's ARN with the secret.
func Resolve(ctx context.Context, values ...*string) error {
	errs := make([]error, len(values))
	var fetches sync.WaitGroup
	for i, value := range values {
		if isSecret(*value) {
			fetches.Go(func() {
				var data []byte
				data, errs[i] = with(ctx, *value, secret)
				*value = string(data)
			})
		}
	}
	fetches.Wait()
	return errors.Join(errs...)
}

func isSecret(text string) bool {
	parsed, err := arn.Parse(text)
	return err == nil && parsed.Service == "secretsmanager"
}

func with(ctx context.Context, name string, fetch func(context.Context, aws.Config, string) ([]byte, error)) (data []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTime)
	defer cancel()
	cfg, err := account()
	if err == nil {
		data, err = fetch(ctx, cfg, name)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	return data, nil
}

func object(ctx context.Context, cfg aws.Config, url string) ([]byte, error) {
	bucket, key, _ := strings.Cut(strings.TrimPrefix(url, "s3://"), "/")
	if bucket == "" || key == "" {
		return nil, errors.New("it must have the form s3://BUCKET/KEY")
	}
	client := s3.NewFromConfig(cfg, func(o *s3.Options) {
		o.UsePathStyle = o.BaseEndpoint != nil // a stand-in has no name for each bucket
		o.DisableLogOutputChecksumValidationSkipped = true
	})
	found, err := client.GetObject(ctx, &s3.GetObjectInput{Bucket: &bucket, Key: &key})
	if err != nil {
		return nil, err
	}
	defer found.Body.Close()
	return io.ReadAll(io.LimitReader(found.Body, config.MaxSize+1))
}

func secret(ctx context.Context, cfg aws.Config, id string) ([]byte, error) {
	parsed, _ := arn.Parse(id)
	client := secretsmanager.NewFromConfig(cfg, func(o *secretsmanager.Options) { o.Region = cmp.Or(parsed.Region, o.Region) })
	found, err := client.GetSecretValue(ctx, &secretsmanager.GetSecretValueInput{SecretId: &id})
	if err != nil {
		return nil, err
	}
	return append(found.SecretBinary, aws.ToString(found.SecretString)...), nil
}
