#!/usr/bin/env bash
# LocalStack runs this once it is ready. It creates both functions, the API and the schedule.
set -euo pipefail

awslocal s3 mb s3://breakwater
awslocal s3 cp /breakwater/config s3://breakwater/config

base=http://localhost:4566/_aws/execute-api/breakwater/live
variables=BREAKWATER_REDIS_URL=redis://redis:6379,BREAKWATER_CONFIG=s3://breakwater/config,BREAKWATER_LAMBDA_MODE=buffered
variables+=,BREAKWATER_ADMIN_TOKEN=localstack,BREAKWATER_PUBLIC_URL=$base
variables+=,BREAKWATER_SECRET_KEY=$(head -c 32 /dev/urandom | base64 | tr '+/' '-_' | tr -d =)

# Creates a function from its zip, with a time limit in seconds, and prints its ARN.
create() {
  awslocal lambda create-function --function-name "$1" --timeout "$2" \
    --runtime provided.al2023 --architectures "${ARCH/amd64/x86_64}" --handler bootstrap \
    --role arn:aws:iam::000000000000:role/breakwater --zip-file "fileb:///breakwater/dist/$ARCH/$1.zip" \
    --environment "Variables={$variables}" --query FunctionArn --output text &&
    awslocal lambda wait function-active-v2 --function-name "$1"
}
gateway=$(create lambda 30)
healthjob=$(create healthjob 240)

api=$(awslocal apigateway create-rest-api --name breakwater --tags _custom_id_=breakwater --query id --output text)
root=$(awslocal apigateway get-resources --rest-api-id "$api" --query 'items[0].id' --output text)
path=$(awslocal apigateway create-resource --rest-api-id "$api" --parent-id "$root" --path-part '{proxy+}' --query id --output text)
awslocal apigateway put-method --rest-api-id "$api" --resource-id "$path" --http-method ANY --authorization-type NONE
awslocal apigateway put-integration --rest-api-id "$api" --resource-id "$path" --http-method ANY --type AWS_PROXY \
  --integration-http-method POST --uri "arn:aws:apigateway:us-east-1:lambda:path/2015-03-31/functions/$gateway/invocations"
awslocal apigateway create-deployment --rest-api-id "$api" --stage-name live

awslocal events put-rule --name healthjob --schedule-expression 'rate(1 minute)'
awslocal events put-targets --rule healthjob --targets "Id=healthjob,Arn=$healthjob"

echo "Breakwater is at $base, and its admin token is \"localstack\"."
