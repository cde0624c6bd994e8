AWSTemplateFormatVersion: "2010-09-09"
Description: Breakwater, an MCP gateway, on Lambda behind a streaming REST API.

Parameters:
  CodeBucket:
    Type: String
    Description: The bucket that holds both zips.
  GatewayKey:
    Type: String
    Description: The key of lambda.zip in CodeBucket.
  HealthJobKey:
    Type: String
    Description: The key of healthjob.zip in CodeBucket.
  ConfigObject:
    Type: String
    Default: ""
    AllowedPattern: "^$|^[a-z0-9.-]+/.+$"
    Description: BUCKET/KEY of a config document in S3. If empty, the config is a secret that the stack creates.
  RedisUrl:
    Type: String
    Default: ""
    NoEcho: true
    Description: Your own Redis. Unless Network is subnets, it has to be reachable from the internet. If empty, the stack creates a cache.
  RedisMode:
    Type: String
    Default: standalone
    AllowedValues: [standalone, cluster, sentinel]
    Description: The mode of your own Redis.
  Network:
    Type: String
    Default: own
    AllowedValues: [own, subnets, public]
    Description: >-
      Where the functions and the cache run. own is a VPC of the stack's with a NAT gateway, subnets is your SubnetIds,
      and public is no VPC, with IAM authentication to the cache. A cache cannot be moved later.
  VpcId:
    Type: String
    Default: ""
    AllowedPattern: "^$|^vpc-[0-9a-f]+$"
    Description: The VPC of SubnetIds.
  SubnetIds:
    Type: CommaDelimitedList
    Default: ""
    Description: Two or three private subnets in different zones, which reach the upstreams and Secrets Manager.
  SnapshotArn:
    Type: String
    Default: ""
    Description: A snapshot to fill a new stack's cache from, or empty. Give SecretKeyArn with it.
  SecretKeyArn:
    Type: String
    Default: ""
    AllowedPattern: "^$|^arn:[a-z-]+:secretsmanager:.+$"
    Description: The SecretKeySecret of an earlier stack, which decrypts its snapshots and backups. If empty, the stack's own key is used.
  RequestsPerSecond:
    Type: Number
    Default: 200
    MinValue: 1
    Description: The API answers 429 above this steady rate, which limits the cost.
  RequestBurst:
    Type: Number
    Default: 400
    MinValue: 1
    Description: How many requests the API takes at once.
  DomainName:
    Type: String
    Default: ""
    Description: A custom domain for the API, or empty.
  CertificateArn:
    Type: String
    Default: ""
    Description: A certificate for DomainName, in this region.
  HostedZoneId:
    Type: String
    Default: ""
    Description: The Route 53 zone to add the domain to, or empty to do that yourself.
  UpstreamRoleArns:
    Type: CommaDelimitedList
    Default: ""
    Description: The roles that aws_sigv4 may assume.
  UpstreamPolicyArn:
    Type: String
    Default: ""
    Description: A managed policy for both functions, such as one that lets aws_sigv4 call upstreams without a role.
  AllowedOrigins:
    Type: String
    Default: ""
    Description: The origins of web pages that may call the gateway, separated by commas.
  AvailabilityZones:
    Type: CommaDelimitedList
    Default: ","
    Description: Two zones for the cache. If empty, the region's first two zones are used.
  AlarmEmail:
    Type: String
    Default: ""
    Description: An address to send alarms to, or empty.
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 7, 14, 30, 90, 180, 365]

Rules:
  DomainNeedsCertificate:
    RuleCondition: !Not [!Equals [!Ref DomainName, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref CertificateArn, ""]]
        AssertDescription: DomainName needs CertificateArn.
  SubnetsNeedVpc:
    RuleCondition: !Equals [!Ref Network, subnets]
    Assertions:
      - Assert: !Not [!Equals [!Ref VpcId, ""]]
        AssertDescription: Network=subnets needs VpcId.
      - Assert: !Not [!Contains [!Ref SubnetIds, ""]]
        AssertDescription: Network=subnets needs SubnetIds.
  VpcNeedsSubnets:
    RuleCondition: !Not [!Equals [!Ref VpcId, ""]]
    Assertions:
      - Assert: !Equals [!Ref Network, subnets]
        AssertDescription: VpcId is used only with Network=subnets.
  SnapshotNeedsKey:
    RuleCondition: !Not [!Equals [!Ref SnapshotArn, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref SecretKeyArn, ""]]
        AssertDescription: SnapshotArn needs SecretKeyArn, since a new key cannot decrypt the snapshot's sign-ins.

Conditions:
  MakeCache: !Equals [!Ref RedisUrl, ""]
  OwnRedis: !Not [!Condition MakeCache]
  MakeVpc: !And [!Condition MakeCache, !Equals [!Ref Network, own]]
  InVpc: !Or [!Condition MakeVpc, !Equals [!Ref Network, subnets]]
  PrivateCache: !And [!Condition MakeCache, !Condition InVpc]
  PublicCache: !And [!Condition MakeCache, !Equals [!Ref Network, public]]
  HasSnapshot: !Not [!Equals [!Ref SnapshotArn, ""]]
  MakeSecretKey: !Equals [!Ref SecretKeyArn, ""]
  ConfigInSecret: !Equals [!Ref ConfigObject, ""]
  HasDomain: !Not [!Equals [!Ref DomainName, ""]]
  HasZone: !And [!Condition HasDomain, !Not [!Equals [!Ref HostedZoneId, ""]]]
  HasRoles: !Not [!Equals [!Join ["", !Ref UpstreamRoleArns], ""]]
  HasPolicy: !Not [!Equals [!Ref UpstreamPolicyArn, ""]]
  HasZones: !Not [!Equals [!Join ["", !Ref AvailabilityZones], ""]]
  HasEmail: !Not [!Equals [!Ref AlarmEmail, ""]]

Resources:
  # Secrets. The functions get their ARNs, and read them when they start.
  # CloudFormation deletes a secret without a recovery window, so those that cannot be made again are retained.

  Config:
    Type: AWS::SecretsManager::Secret
    Condition: ConfigInSecret
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: Breakwater's config document. Changes take effect within 30 s.
      # Changing this text would overwrite the config of every stack on its next update.
      SecretString: !Sub |
        callers:
          default: { key: "{{resolve:secretsmanager:${CallerKey}}}" }
        defaults:
          auto_recover: true
        mcpServers: {}
  CallerKey:
    Type: AWS::SecretsManager::Secret
    Condition: ConfigInSecret
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: The key of the one caller in the first config.
      GenerateSecretString: { PasswordLength: 43, ExcludePunctuation: true }
  AdminToken:
    Type: AWS::SecretsManager::Secret
    Properties:
      GenerateSecretString: { PasswordLength: 43, ExcludePunctuation: true }
  ViewerToken:
    Type: AWS::SecretsManager::Secret
    Properties:
      GenerateSecretString: { PasswordLength: 43, ExcludePunctuation: true }
  SecretKey:
    Type: AWS::SecretsManager::Secret
    Condition: MakeSecretKey
    # The secrets in the cache's snapshots cannot be decrypted without this key.
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      # 43 letters and digits are 32 bytes in base64.
      GenerateSecretString: { PasswordLength: 43, ExcludePunctuation: true }
  RedisSecret:
    Type: AWS::SecretsManager::Secret
    Condition: OwnRedis
    Properties:
      SecretString: !Ref RedisUrl

  # The store, and a network in which the functions can reach the store and the upstreams.

  Vpc:
    Type: AWS::EC2::VPC
    Condition: MakeVpc
    Properties: { CidrBlock: 10.80.0.0/16, EnableDnsSupport: true, EnableDnsHostnames: true }
  PublicSubnet:
    Type: AWS::EC2::Subnet
    Condition: MakeVpc
    Properties: { VpcId: !Ref Vpc, CidrBlock: 10.80.0.0/24, AvailabilityZone: !Select [0, !If [HasZones, !Ref AvailabilityZones, !GetAZs ""]] }
  SubnetA:
    Type: AWS::EC2::Subnet
    Condition: MakeVpc
    Properties: { VpcId: !Ref Vpc, CidrBlock: 10.80.16.0/20, AvailabilityZone: !Select [0, !If [HasZones, !Ref AvailabilityZones, !GetAZs ""]] }
  SubnetB:
    Type: AWS::EC2::Subnet
    Condition: MakeVpc
    Properties: { VpcId: !Ref Vpc, CidrBlock: 10.80.32.0/20, AvailabilityZone: !Select [1, !If [HasZones, !Ref AvailabilityZones, !GetAZs ""]] }
  InternetGateway:
    Type: AWS::EC2::InternetGateway
    Condition: MakeVpc
  InternetAttachment:
    Type: AWS::EC2::VPCGatewayAttachment
    Condition: MakeVpc
    Properties: { VpcId: !Ref Vpc, InternetGatewayId: !Ref InternetGateway }
  OutboundAddress:
    Type: AWS::EC2::EIP
    Condition: MakeVpc
    DependsOn: InternetAttachment
    Properties: { Domain: vpc }
  Nat:
    Type: AWS::EC2::NatGateway
    Condition: MakeVpc
    Properties: { SubnetId: !Ref PublicSubnet, AllocationId: !GetAtt OutboundAddress.AllocationId }
  PublicRoutes:
    Type: AWS::EC2::RouteTable
    Condition: MakeVpc
    Properties: { VpcId: !Ref Vpc }
  RouteToInternet:
    Type: AWS::EC2::Route
    Condition: MakeVpc
    DependsOn: InternetAttachment
    Properties: { RouteTableId: !Ref PublicRoutes, DestinationCidrBlock: 0.0.0.0/0, GatewayId: !Ref InternetGateway }
  PublicSubnetRoutes:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Condition: MakeVpc
    Properties: { SubnetId: !Ref PublicSubnet, RouteTableId: !Ref PublicRoutes }
  PrivateRoutes:
    Type: AWS::EC2::RouteTable
    Condition: MakeVpc
    Properties: { VpcId: !Ref Vpc }
  RouteToNat:
    Type: AWS::EC2::Route
    Condition: MakeVpc
    Properties: { RouteTableId: !Ref PrivateRoutes, DestinationCidrBlock: 0.0.0.0/0, NatGatewayId: !Ref Nat }
  SubnetARoutes:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Condition: MakeVpc
    Properties: { SubnetId: !Ref SubnetA, RouteTableId: !Ref PrivateRoutes }
  SubnetBRoutes:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Condition: MakeVpc
    Properties: { SubnetId: !Ref SubnetB, RouteTableId: !Ref PrivateRoutes }
  FunctionGroup:
    Type: AWS::EC2::SecurityGroup
    Condition: InVpc
    Metadata: { cfn-lint: { config: { ignore_checks: [W1030] } } } # a rule above keeps VpcId from being empty here
    Properties: { VpcId: !If [MakeVpc, !Ref Vpc, !Ref VpcId], GroupDescription: The functions. They may connect anywhere. }
  CacheGroup:
    Type: AWS::EC2::SecurityGroup
    Condition: PrivateCache
    Metadata: { cfn-lint: { config: { ignore_checks: [W1030] } } } # a rule above keeps VpcId from being empty here
    Properties:
      VpcId: !If [MakeVpc, !Ref Vpc, !Ref VpcId]
      GroupDescription: The cache. Only the functions may connect to it.
      SecurityGroupIngress:
        - { IpProtocol: tcp, FromPort: 6379, ToPort: 6380, SourceSecurityGroupId: !Ref FunctionGroup }
  Cache:
    Type: AWS::ElastiCache::ServerlessCache
    Condition: MakeCache
    Metadata: { cfn-lint: { config: { ignore_checks: [E3002] } } } # its schema has no ConnectionType yet
    Properties:
      # With a fixed name, an update that would replace the cache fails, and leaves it as it is.
      ServerlessCacheName: !Sub ["breakwater-${Id}", { Id: !Select [0, !Split ["-", !Select [2, !Split ["/", !Ref AWS::StackId]]]] }]
      Engine: valkey
      SubnetIds: !If [PrivateCache, !If [MakeVpc, [!Ref SubnetA, !Ref SubnetB], !Ref SubnetIds], !Ref AWS::NoValue]
      SecurityGroupIds: !If [PrivateCache, [!Ref CacheGroup], !Ref AWS::NoValue]
      ConnectionType: !If [PublicCache, public, !Ref AWS::NoValue]
      MajorEngineVersion: !If [PublicCache, "9", !Ref AWS::NoValue]
      UserGroupId: !If [PublicCache, default.iam-user-group, !Ref AWS::NoValue]
      SnapshotArnsToRestore: !If [HasSnapshot, [!Ref SnapshotArn], !Ref AWS::NoValue]
      CacheUsageLimits: { DataStorage: { Maximum: 5, Unit: GB } }
      DailySnapshotTime: "03:00"
      SnapshotRetentionLimit: 7
      FinalSnapshotName: !Sub ["breakwater-${Id}-final", { Id: !Select [0, !Split ["-", !Select [2, !Split ["/", !Ref AWS::StackId]]]] }]

  # The functions.

  SharedPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: secretsmanager:GetSecretValue
            Resource:
              - !If [MakeSecretKey, !Ref SecretKey, !Ref SecretKeyArn]
              - !If [ConfigInSecret, !Ref Config, !Ref AWS::NoValue]
              - !If [OwnRedis, !Ref RedisSecret, !Ref AWS::NoValue]
          - !If
            - ConfigInSecret
            - !Ref AWS::NoValue
            - { Effect: Allow, Action: "s3:GetObject", Resource: !Sub "arn:${AWS::Partition}:s3:::${ConfigObject}" }
          - !If
            - HasRoles
            - { Effect: Allow, Action: "sts:AssumeRole", Resource: !Ref UpstreamRoleArns }
            - !Ref AWS::NoValue
          - !If
            - PublicCache
            - Effect: Allow
              Action: elasticache:Connect
              Resource: [!GetAtt Cache.ARN, !Sub "arn:${AWS::Partition}:elasticache:${AWS::Region}:${AWS::AccountId}:user:default.iam-user"]
            - !Ref AWS::NoValue
          # Lambda needs these to join a VPC. The next statement denies them to the functions' own code.
          - !If
            - InVpc
            - Effect: Allow
              Action:
                - ec2:CreateNetworkInterface
                - ec2:DeleteNetworkInterface
                - ec2:DescribeNetworkInterfaces
                - ec2:DescribeSubnets
                - ec2:AssignPrivateIpAddresses
                - ec2:UnassignPrivateIpAddresses
              Resource: "*"
            - !Ref AWS::NoValue
          - Effect: Deny
            Action: ec2:*
            Resource: "*"
            Condition: { ArnLike: { "lambda:SourceFunctionArn": !Sub "arn:${AWS::Partition}:lambda:*:*:function:*" } }

  GatewayLogs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties: { RetentionInDays: !Ref LogRetentionDays }
  GatewayRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: "sts:AssumeRole", Principal: { Service: lambda.amazonaws.com } }]
      ManagedPolicyArns: [!Ref SharedPolicy, !If [HasPolicy, !Ref UpstreamPolicyArn, !Ref AWS::NoValue]]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - { Effect: Allow, Action: ["logs:CreateLogStream", "logs:PutLogEvents"], Resource: !GetAtt GatewayLogs.Arn }
              - { Effect: Allow, Action: "secretsmanager:GetSecretValue", Resource: [!Ref AdminToken, !Ref ViewerToken] }
  Gateway:
    Type: AWS::Lambda::Function
    Properties:
      Runtime: provided.al2023
      Architectures: [arm64]
      Handler: bootstrap
      Code: { S3Bucket: !Ref CodeBucket, S3Key: !Ref GatewayKey }
      Role: !GetAtt GatewayRole.Arn
      MemorySize: 256
      Timeout: 900
      LoggingConfig: { LogGroup: !Ref GatewayLogs }
      VpcConfig: !If
        - InVpc
        - { SubnetIds: !If [MakeVpc, [!Ref SubnetA, !Ref SubnetB], !Ref SubnetIds], SecurityGroupIds: [!Ref FunctionGroup] }
        - !Ref AWS::NoValue
      Environment:
        Variables:
          BREAKWATER_CONFIG: !If [ConfigInSecret, !Ref Config, !Sub "s3://${ConfigObject}"]
          BREAKWATER_REDIS_URL: !If
            - MakeCache
            - !Sub ["rediss://${User}${Cache.Endpoint.Address}:${Cache.Endpoint.Port}", { User: !If [PublicCache, default.iam-user@, ""] }]
            - !Ref RedisSecret
          BREAKWATER_REDIS_IAM_CACHE: !If [PublicCache, !GetAtt Cache.ARN, !Ref AWS::NoValue]
          BREAKWATER_REDIS_MODE: !If [MakeCache, cluster, !Ref RedisMode]
          BREAKWATER_SECRET_KEY: !If [MakeSecretKey, !Ref SecretKey, !Ref SecretKeyArn]
          BREAKWATER_ADMIN_TOKEN: !Ref AdminToken
          BREAKWATER_VIEWER_TOKEN: !Ref ViewerToken
          BREAKWATER_ALLOWED_ORIGINS: !Ref AllowedOrigins
          BREAKWATER_LAMBDA_MODE: stream
          BREAKWATER_PUBLIC_URL: !If
            - HasDomain
            - !Sub https://${DomainName}
            - !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}/live

  HealthJobLogs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties: { RetentionInDays: !Ref LogRetentionDays }
  HealthJobRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: "sts:AssumeRole", Principal: { Service: lambda.amazonaws.com } }]
      ManagedPolicyArns: [!Ref SharedPolicy, !If [HasPolicy, !Ref UpstreamPolicyArn, !Ref AWS::NoValue]]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - { Effect: Allow, Action: ["logs:CreateLogStream", "logs:PutLogEvents"], Resource: !GetAtt HealthJobLogs.Arn }
  HealthJob:
    Type: AWS::Lambda::Function
    Properties:
      Runtime: provided.al2023
      Architectures: [arm64]
      Handler: bootstrap
      Code: { S3Bucket: !Ref CodeBucket, S3Key: !Ref HealthJobKey }
      Role: !GetAtt HealthJobRole.Arn
      MemorySize: 128
      # One minute of checks, plus time for a handshake and listings that begin at the end of that minute.
      Timeout: 240
      LoggingConfig: { LogGroup: !Ref HealthJobLogs }
      VpcConfig: !If
        - InVpc
        - { SubnetIds: !If [MakeVpc, [!Ref SubnetA, !Ref SubnetB], !Ref SubnetIds], SecurityGroupIds: [!Ref FunctionGroup] }
        - !Ref AWS::NoValue
      Environment:
        Variables:
          BREAKWATER_CONFIG: !If [ConfigInSecret, !Ref Config, !Sub "s3://${ConfigObject}"]
          BREAKWATER_REDIS_URL: !If
            - MakeCache
            - !Sub ["rediss://${User}${Cache.Endpoint.Address}:${Cache.Endpoint.Port}", { User: !If [PublicCache, default.iam-user@, ""] }]
            - !Ref RedisSecret
          BREAKWATER_REDIS_IAM_CACHE: !If [PublicCache, !GetAtt Cache.ARN, !Ref AWS::NoValue]
          BREAKWATER_REDIS_MODE: !If [MakeCache, cluster, !Ref RedisMode]
          BREAKWATER_SECRET_KEY: !If [MakeSecretKey, !Ref SecretKey, !Ref SecretKeyArn]
          BREAKWATER_PUBLIC_URL: !If # checks name this URL as the issuer of Breakwater-Identity
            - HasDomain
            - !Sub https://${DomainName}
            - !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}/live
  HealthJobRetries:
    Type: AWS::Lambda::EventInvokeConfig
    # The next minute's run does whatever this one has missed.
    Properties: { FunctionName: !Ref HealthJob, Qualifier: $LATEST, MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60 }
  Schedule:
    Type: AWS::Events::Rule
    Properties:
      ScheduleExpression: rate(1 minute)
      Targets: [{ Id: healthjob, Arn: !GetAtt HealthJob.Arn }]
  ScheduleMayInvoke:
    Type: AWS::Lambda::Permission
    Properties: { FunctionName: !Ref HealthJob, Action: "lambda:InvokeFunction", Principal: events.amazonaws.com, SourceArn: !GetAtt Schedule.Arn }

  # The front end: API Gateway.

  Api:
    Type: AWS::ApiGateway::RestApi
    Properties:
      Name: !Ref AWS::StackName
      EndpointConfiguration: { Types: [REGIONAL] }
      DisableExecuteApiEndpoint: !If [HasDomain, true, false]
  AnyPath:
    Type: AWS::ApiGateway::Resource
    Properties: { RestApiId: !Ref Api, ParentId: !GetAtt Api.RootResourceId, PathPart: "{proxy+}" }
  AnyMethod:
    Type: AWS::ApiGateway::Method
    Properties:
      RestApiId: !Ref Api
      ResourceId: !Ref AnyPath
      HttpMethod: ANY
      AuthorizationType: NONE # the gateway checks credentials itself
      Integration:
        Type: AWS_PROXY
        IntegrationHttpMethod: POST
        ResponseTransferMode: STREAM
        TimeoutInMillis: 900000
        Uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2021-11-15/functions/${Gateway.Arn}/response-streaming-invocations
  ApiMayInvoke:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref Gateway
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/*
  Deployment:
    Type: AWS::ApiGateway::Deployment
    DependsOn: AnyMethod
    Properties: { RestApiId: !Ref Api }
  Stage:
    Type: AWS::ApiGateway::Stage
    Properties:
      RestApiId: !Ref Api
      DeploymentId: !Ref Deployment
      StageName: live
      MethodSettings: [{ ResourcePath: "/*", HttpMethod: "*", ThrottlingRateLimit: !Ref RequestsPerSecond, ThrottlingBurstLimit: !Ref RequestBurst }]
  Domain:
    Type: AWS::ApiGateway::DomainName
    Condition: HasDomain
    Properties:
      DomainName: !Ref DomainName
      RegionalCertificateArn: !Ref CertificateArn
      EndpointConfiguration: { Types: [REGIONAL] }
      SecurityPolicy: TLS_1_2
  DomainMapping:
    Type: AWS::ApiGateway::BasePathMapping
    Condition: HasDomain
    Properties: { DomainName: !Ref Domain, RestApiId: !Ref Api, Stage: !Ref Stage }
  DomainRecord:
    Type: AWS::Route53::RecordSet
    Condition: HasZone
    Properties:
      HostedZoneId: !Ref HostedZoneId
      Name: !Ref DomainName
      Type: A
      AliasTarget: { DNSName: !GetAtt Domain.RegionalDomainName, HostedZoneId: !GetAtt Domain.RegionalHostedZoneId }

  # Alarms. Each run of the health job publishes the metrics in the namespace Breakwater.

  Alarms:
    Type: AWS::SNS::Topic
  AlarmsByEmail:
    Type: AWS::SNS::Subscription
    Condition: HasEmail
    Properties: { TopicArn: !Ref Alarms, Protocol: email, Endpoint: !Ref AlarmEmail }
  UnhealthyUpstreamAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: An upstream has been unhealthy for three minutes. `breakwater status` says which, and what to do.
      Namespace: Breakwater
      MetricName: UnhealthyUpstreams
      Dimensions: [{ Name: Function, Value: !Ref HealthJob }]
      Statistic: Maximum
      Period: 60
      EvaluationPeriods: 5
      DatapointsToAlarm: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: ignore
      AlarmActions: [!Ref Alarms]
      OKActions: [!Ref Alarms]
  UnreachableStoreAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Redis is unreachable or full. Warm instances keep working, but cold instances and new sessions get 503.
      Namespace: Breakwater
      MetricName: StoreUnavailable
      Dimensions: [{ Name: Function, Value: !Ref HealthJob }]
      Statistic: Maximum
      Period: 60
      EvaluationPeriods: 3
      DatapointsToAlarm: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: ignore
      AlarmActions: [!Ref Alarms]
      OKActions: [!Ref Alarms]
  SilentSchedulerAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The health job has not finished a run in ten minutes, so nothing is checked or recovered. See its log.
      Namespace: Breakwater
      MetricName: Runs
      Dimensions: [{ Name: Function, Value: !Ref HealthJob }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref Alarms]
      OKActions: [!Ref Alarms]
  BrokenConfigAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The config, or a secret that the functions need, cannot be used. New instances may not start. `breakwater status` or the log says why.
      Namespace: Breakwater
      MetricName: ConfigBroken
      Dimensions: [{ Name: Function, Value: !Ref HealthJob }]
      Statistic: Maximum
      Period: 60
      EvaluationPeriods: 3
      DatapointsToAlarm: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: ignore
      AlarmActions: [!Ref Alarms]
      OKActions: [!Ref Alarms]
  FailingGatewayAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Most requests have had a 5xx answer for three minutes. See the gateway's log.
      Namespace: AWS/ApiGateway
      MetricName: 5XXError
      Dimensions: [{ Name: ApiName, Value: !Ref AWS::StackName }]
      Statistic: Average
      Period: 60
      EvaluationPeriods: 5
      DatapointsToAlarm: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0.5
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]
      OKActions: [!Ref Alarms]
  FailedStarts:
    Type: AWS::Logs::MetricFilter
    Properties:
      LogGroupName: !Ref GatewayLogs
      FilterPattern: '"the gateway cannot start"'
      MetricTransformations: [{ MetricNamespace: !Sub "Breakwater/${AWS::StackName}", MetricName: FailedStarts, MetricValue: "1" }]
  FailedStartsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: New instances of the gateway cannot start, and answer 503. Its log says why.
      Namespace: !Sub Breakwater/${AWS::StackName}
      MetricName: FailedStarts
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 5
      DatapointsToAlarm: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]
      OKActions: [!Ref Alarms]
  FillingCacheAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: MakeCache
    Properties:
      AlarmDescription: The cache holds over 4 of its 5 GB. When it is full it evicts sessions. Lower session_ttl or the limit of the history.
      Namespace: AWS/ElastiCache
      MetricName: BytesUsedForCache
      Dimensions: [{ Name: clusterId, Value: !Ref Cache }]
      Statistic: Maximum
      Period: 60
      EvaluationPeriods: 5
      DatapointsToAlarm: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 4000000000
      TreatMissingData: ignore
      AlarmActions: [!Ref Alarms]
      OKActions: [!Ref Alarms]

Outputs:
  Url:
    Description: The gateway's address, for clients and for BREAKWATER_URL.
    Value: !If [HasDomain, !Sub "https://${DomainName}", !Sub "https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}/${Stage}"]
  ConfigSecret:
    Condition: ConfigInSecret
    Value: !Ref Config
  CallerKeySecret:
    Condition: ConfigInSecret
    Description: Clients send this secret's value as a bearer token, until the config names other callers.
    Value: !Ref CallerKey
  AdminTokenSecret:
    Description: The commands take this ARN as BREAKWATER_ADMIN_TOKEN.
    Value: !Ref AdminToken
  ViewerTokenSecret:
    Value: !Ref ViewerToken
  SecretKeySecret:
    Description: It decrypts the cache's snapshots and the backups. A new stack takes this ARN as SecretKeyArn.
    Value: !If [MakeSecretKey, !Ref SecretKey, !Ref SecretKeyArn]
  CacheName:
    Condition: MakeCache
    Description: The snapshot that is taken when the cache is deleted has this name, with -final at its end.
    Value: !Ref Cache
  FunctionSecurityGroup:
    Condition: InVpc
    Description: A private Redis or upstream has to admit this group.
    Value: !Ref FunctionGroup
  GatewayFunction:
    Value: !Ref Gateway
  GatewayLogGroup:
    Value: !Ref GatewayLogs
  HealthJobFunction:
    Value: !Ref HealthJob
  OutboundAddress:
    Condition: MakeVpc
    Description: The address that upstreams see.
    Value: !Ref OutboundAddress
  DomainTarget:
    Condition: HasDomain
    Description: What the custom domain has to point at.
    Value: !GetAtt Domain.RegionalDomainName
  ApiId:
    Value: !Ref Api
  GatewayRoleArn:
    Description: An upstream behind IAM has to trust both roles.
    Value: !GetAtt GatewayRole.Arn
  HealthJobRoleArn:
    Value: !GetAtt HealthJobRole.Arn
  AlarmTopic:
    Value: !Ref Alarms
