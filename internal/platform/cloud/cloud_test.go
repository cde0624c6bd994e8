package cloud

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/awstest"
)

// This is one test, since a process loads the SDK's settings once.
func TestDocumentsAndSecretsAreRead(t *testing.T) {
	const secret = "arn:aws:secretsmanager:eu-west-1:123456789012:secret:token"
	aws := awstest.Start(t)
	for _, pair := range append(aws.Env(), "AWS_EC2_METADATA_DISABLED=true", "AWS_PROFILE=", "HOME="+t.TempDir()) {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
	aws.Contents.Store(secret, "hush")
	aws.Contents.Store("s3://team/a/mcp.yaml", "mcpServers: {docs: {url: 'http://127.0.0.1/mcp'}}")

	cfg, err := Load(t.Context(), "s3://team/a/mcp.yaml")
	require.NoError(t, err)
	require.Equal(t, "docs", cfg.Upstreams[0].Name)
	_, err = Load(t.Context(), "s3://team")
	require.EqualError(t, err, "read s3://team: it must have the form s3://BUCKET/KEY")

	known, plain, missing := secret, "arn:aws:s3:::team", secret+"-gone"
	require.ErrorContains(t, Resolve(t.Context(), &known, &plain, &missing), "read "+secret+"-gone: ")
	require.Equal(t, []string{"hush", "arn:aws:s3:::team"}, []string{known, plain})
}
