// Package cloud reads documents and secrets from AWS, and signs requests for it.
// It looks for AWS credentials only when they are first needed.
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

// sdkConfig loads the SDK's default settings and credentials. Requests to AWS are rare, so
// the client keeps no idle connection, which could break while a Lambda function is frozen.
var sdkConfig = sync.OnceValues(func() (aws.Config, error) {
	client := awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) { t.DisableKeepAlives = true })
	return awsconfig.LoadDefaultConfig(context.Background(), awsconfig.WithHTTPClient(client))
})

// Load reads the config from wherever its source says.
func Load(ctx context.Context, source config.Source) (config.Config, error) {
	if !strings.HasPrefix(string(source), "s3://") && !isSecret(string(source)) {
		return source.Load()
	}
	data, err := read(ctx, string(source))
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
				data, errs[i] = read(ctx, *value)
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

// read returns the content of a secret, given its ARN, or of an S3 object, given its URL.
func read(ctx context.Context, name string) (data []byte, err error) {
	fetch := readObject
	if isSecret(name) {
		fetch = readSecret
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTime)
	defer cancel()
	cfg, err := sdkConfig()
	if err == nil {
		data, err = fetch(ctx, cfg, name)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	return data, nil
}

func readObject(ctx context.Context, cfg aws.Config, url string) ([]byte, error) {
	bucket, key, _ := strings.Cut(strings.TrimPrefix(url, "s3://"), "/")
	if bucket == "" || key == "" {
		return nil, errors.New("it must have the form s3://BUCKET/KEY")
	}
	client := s3.NewFromConfig(cfg, func(o *s3.Options) {
		o.UsePathStyle = o.BaseEndpoint != nil // an emulator has no host name for each bucket
		o.DisableLogOutputChecksumValidationSkipped = true
	})
	found, err := client.GetObject(ctx, &s3.GetObjectInput{Bucket: &bucket, Key: &key})
	if err != nil {
		return nil, err
	}
	defer found.Body.Close()
	return io.ReadAll(io.LimitReader(found.Body, config.MaxSize+1))
}

func readSecret(ctx context.Context, cfg aws.Config, id string) ([]byte, error) {
	parsed, _ := arn.Parse(id)
	client := secretsmanager.NewFromConfig(cfg, func(o *secretsmanager.Options) { o.Region = cmp.Or(parsed.Region, o.Region) })
	found, err := client.GetSecretValue(ctx, &secretsmanager.GetSecretValueInput{SecretId: &id})
	if err != nil {
		return nil, err
	}
	return append(found.SecretBinary, aws.ToString(found.SecretString)...), nil
}
