#!/usr/bin/env bash
# Uploads the zips from `make package`, and creates or updates the stack.
#
#   infra/deploy.sh [Parameter=Value ...]
#
# STACK names the stack, BUCKET an existing bucket for the zips, and CONFIG a config file to put in the stack's secret.
set -euo pipefail
root=$(dirname "$0")/..
stack=${STACK:-breakwater}
bucket=${BUCKET:?set BUCKET to an S3 bucket in the region, to hold the code}

# A key that changes with the content is what makes CloudFormation update a function.
upload() {
  local key
  key=$stack/$1-$(cksum <"$root/dist/arm64/$1.zip" | tr ' ' -).zip
  aws s3 cp --only-show-errors "$root/dist/arm64/$1.zip" "s3://$bucket/$key" >&2 && echo "$key"
}
outputs() { aws cloudformation describe-stacks --stack-name "$stack" --output text --query "Stacks[0].Outputs$1"; }

# Check the config first: an instance that starts with a broken config has no earlier one to fall back on.
if [ -n "${CONFIG:-}" ]; then
  CGO_ENABLED=0 BREAKWATER_PUBLIC_URL=https://exposed.invalid BREAKWATER_SECRET_KEY=arn:made-by-the-stack go -C "$root" run ./cmd/breakwater check "$(cd "$(dirname "$CONFIG")" && pwd)/$(basename "$CONFIG")" >&2
fi

gateway=$(upload lambda)
healthjob=$(upload healthjob)
aws cloudformation deploy --stack-name "$stack" --template-file "$root/infra/template.yaml" \
  --capabilities CAPABILITY_IAM --no-fail-on-empty-changeset \
  --parameter-overrides "CodeBucket=$bucket" "GatewayKey=$gateway" "HealthJobKey=$healthjob" "$@"
# CloudFormation does not publish changes to an API that exists.
aws apigateway create-deployment --rest-api-id "$(outputs "[?OutputKey=='ApiId'].OutputValue")" --stage-name live >/dev/null

if [ -n "${CONFIG:-}" ]; then
  secret=$(outputs "[?OutputKey=='ConfigSecret'].OutputValue")
  aws secretsmanager put-secret-value --secret-id "${secret:?this stack reads its config from S3}" --secret-string "file://$CONFIG" >/dev/null
fi
outputs '[].[OutputKey,OutputValue]'
