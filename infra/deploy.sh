#!/usr/bin/env bash
# Checks the config, creates or updates the stack from the zips of `make package`, and asks the gateway whether it works.
# It can be run again after any failure.
#
#   infra/deploy.sh [Parameter=Value ...]
#
#   BUCKET       an existing bucket for the zips
#   STACK        the stack's name; breakwater by default
#   CONFIG       a config file to put in the stack's secret
#   PARAMS       more parameters, separated by spaces. Quotes keep a value together
#   PARAMS_FILE  a file of more parameters, one on each line, taken as they are written
#   ZIPS         where the zips are; dist/arm64 by default
#   RETRIES      how often to ask again, 6 s apart, while the gateway does not answer; 10 by default
set -euo pipefail
root=$(dirname "$0")/..
zips=${ZIPS:-$root/dist/arm64}
stack=${STACK:-breakwater}
bucket=${BUCKET:?set BUCKET to an S3 bucket in the region, to hold the code}
export AWS_PAGER=
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

say() { printf '%s\n' "$*" >&2; }
fail() { say "The deploy has failed: $*"; exit 1; }

# describe prints part of the stack's description, and nothing if there is no stack.
describe() {
  aws cloudformation describe-stacks --stack-name "$stack" --output text --query "Stacks[0].$1" 2>"$work/error" ||
    grep -q 'does not exist' "$work/error" || fail "$(cat "$work/error")"
}
output() { describe "Outputs[?OutputKey=='$1'].OutputValue" | sed '/^None$/d'; }
read_secret() { aws secretsmanager get-secret-value --output text --query SecretString --secret-id "$@"; }

read_parameters() {
  local line
  parameters=("CodeBucket=$bucket" "$@")
  printf '%s' "${PARAMS:-}" | xargs printf '%s\n' >"$work/parameters" || fail 'PARAMS has a quote that is not closed. Put such a value in PARAMS_FILE.'
  [ -z "${PARAMS_FILE:-}" ] || cat "$PARAMS_FILE" >>"$work/parameters"
  while IFS= read -r line || [ -n "$line" ]; do
    line=${line%$'\r'}
    line=${line#$'\xef\xbb\xbf'}
    case $line in '' | '#'*) ;; *) parameters+=("$line") ;; esac
  done <"$work/parameters"

  config_object=$(describe "Parameters[?ParameterKey=='ConfigObject'].ParameterValue" | sed '/^None$/d')
  sed -n '/^Parameters:/,/^Rules:/s/^  \([A-Za-z]*\):$/\1/p' "$root/infra/template.yaml" >"$work/names"
  for line in "${parameters[@]}"; do
    [[ $line =~ ^[A-Za-z]+= ]] || fail 'a parameter does not have the form Name=Value. It is not shown, since it may be part of a secret.'
    grep -qx "${line%%=*}" "$work/names" || fail "the stack has no parameter ${line%%=*}." # the aws command would ignore it
    [[ $line != ConfigObject=* ]] || config_object=${line#*=}
  done
}

# make_deployable gets the stack out of the states that a failed deploy can leave it in.
make_deployable() {
  local status
  status=$(describe StackStatus)
  case $status in
  ROLLBACK_COMPLETE | ROLLBACK_FAILED)
    say 'The first deploy of this stack failed, so it never held any data. Deleting it, and with it its parameters.'
    aws cloudformation delete-stack --stack-name "$stack"
    aws cloudformation wait stack-delete-complete --stack-name "$stack" || fail_with_events
    ;;
  UPDATE_ROLLBACK_FAILED)
    aws cloudformation continue-update-rollback --stack-name "$stack"
    aws cloudformation wait stack-rollback-complete --stack-name "$stack" || fail_with_events
    ;;
  DELETE_FAILED)
    say "The stack is half deleted. Finish that with: aws cloudformation delete-stack --stack-name $stack"
    fail_with_events
    ;;
  REVIEW_IN_PROGRESS) ;;
  *_IN_PROGRESS) fail "the stack is busy ($status). Run this again when it has finished." ;;
  esac
}

fail_with_events() {
  aws cloudformation describe-stack-events --stack-name "$stack" --max-items 100 --output text \
    --query "StackEvents[?ends_with(ResourceStatus, 'FAILED')].[Timestamp, LogicalResourceId, ResourceStatusReason]" >&2 || true
  fail 'CloudFormation could not change the stack. Its latest failures are above.'
}

# check_config checks the config that the functions will read. A new instance has no earlier config to fall back on.
check_config() {
  local file=$work/config secret # a secret has no extension to tell its format by
  if [ -n "$config_object" ]; then
    [ -z "${CONFIG:-}" ] || fail "this stack reads its config from s3://$config_object. Upload the file there, and leave out CONFIG."
    file=$work/s3-${config_object##*/}
    aws s3 cp --only-show-errors "s3://$config_object" "$file" || fail "s3://$config_object cannot be read."
  elif [ -n "${CONFIG:-}" ]; then
    cp "$CONFIG" "$file"
  else
    secret=$(output ConfigSecret)
    [ -n "$secret" ] || return 0 # a new stack creates its own first config
    read_secret "$secret" >"$file"
  fi
  CGO_ENABLED=0 go -C "$root" run -exec 'env -i BREAKWATER_PUBLIC_URL=https://exposed.invalid BREAKWATER_SECRET_KEY=arn:made-by-the-stack' \
    ./cmd/breakwater check --lambda --strict "$file" >&2 ||
    fail 'the functions could not use the config. They have none of your variables or files, so write each value into it.'
  [ -z "${CONFIG:-}" ] || [ "$(wc -c <"$file")" -le 65536 ] || fail "$CONFIG is larger than the 64 KB that a secret holds. Put it in S3, and set ConfigObject."
}

# upload copies a zip to the bucket, and prints its key. The key has a checksum, since CloudFormation updates a function only if the key changes.
upload() {
  local key
  key=$stack/$1-$(cksum <"$zips/$1.zip" | tr ' ' -).zip
  aws s3 cp --only-show-errors "$zips/$1.zip" "s3://$bucket/$key" >&2 && echo "$key"
}

update_stack() {
  local gateway healthjob
  gateway=$(upload lambda)
  healthjob=$(upload healthjob)
  aws cloudformation deploy --stack-name "$stack" --template-file "$root/infra/template.yaml" --capabilities CAPABILITY_IAM --no-fail-on-empty-changeset \
    --parameter-overrides "GatewayKey=$gateway" "HealthJobKey=$healthjob" "${parameters[@]}" >&2 || fail_with_events
  # CloudFormation does not publish changes to an API that exists.
  aws apigateway create-deployment --rest-api-id "$(output ApiId)" --stage-name live >/dev/null
}

# update_config stores CONFIG. Without CONFIG it puts back the config that the stack had, in case CloudFormation has reset the secret.
update_config() {
  local secret
  [ -z "$config_object" ] && [ -f "$work/config" ] || return 0
  [ -n "${CONFIG:-}" ] || follow_key_rotation
  secret=$(output ConfigSecret)
  [ "$(read_secret "$secret")" != "$(cat "$work/config")" ] || return 0
  aws secretsmanager put-secret-value --secret-id "$secret" --secret-string "file://$work/config" >/dev/null
}

# follow_key_rotation replaces the previous value of CallerKeySecret in the config with the current one. The stack's first config has a copy of that key.
follow_key_rotation() {
  local secret old new text
  secret=$(output CallerKeySecret)
  if ! old=$(read_secret "$secret" --version-stage AWSPREVIOUS 2>"$work/error"); then
    grep -q ResourceNotFoundException "$work/error" || fail "$(cat "$work/error")"
    return 0
  fi
  text=$(cat "$work/config")
  [[ $text == *"\"$old\""* ]] || return 0
  new=$(read_secret "$secret")
  [[ $new =~ ^[[:graph:]]+$ && $new != *[\"\\\$]* ]] || fail 'the new value of CallerKeySecret cannot be a key. Make one with "breakwater keygen".'
  printf '%s"%s"%s\n' "${text%%"\"$old\""*}" "$new" "${text#*"\"$old\""}" >"$work/config"
}

# replace_instances changes a setting of each function. New instances then start, with the current config and secrets.
replace_instances() {
  local name function
  for name in GatewayFunction HealthJobFunction; do
    function=$(output $name)
    aws lambda update-function-configuration --function-name "$function" --description "Deployed at $(date -u +%FT%TZ)" >/dev/null
    aws lambda wait function-updated --function-name "$function"
  done
}

ask_gateway() {
  local url target token
  url=$(output Url)
  target=$(output DomainTarget) # a custom domain may not be in the DNS yet
  token=$(read_secret "$(output ViewerTokenSecret)")
  ask() {
    printf 'Authorization: Bearer %s\n' "$token" |
      curl --silent --show-error --fail --max-time 30 --retry "${RETRIES:-10}" --retry-delay 6 --retry-all-errors --header @- --connect-to "::$target:" "$url/$1"
  }
  if ! ask metrics >"$work/metrics"; then
    aws logs tail "$(output GatewayLogGroup)" --since 5m --format short | tail -n 20 >&2 || true
    fail "the gateway at $url does not work. The end of its log is above."
  fi
  if ! grep -qx 'breakwater_store_up 1' "$work/metrics" || ! grep -qx 'breakwater_config_ok 1' "$work/metrics"; then
    fail "the gateway cannot use its store or its config: $(ask health)"
  fi
  say "The gateway at $url works. \"breakwater status\" says how its upstreams are."
}

make_deployable
read_parameters "$@"
check_config
update_stack
update_config
replace_instances
ask_gateway
describe 'Outputs[].[OutputKey,OutputValue]'
