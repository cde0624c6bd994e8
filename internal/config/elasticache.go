package config

import (
	"errors"
	"net/url"
	"regexp"
)

// ElastiCache is a cache that takes IAM authentication.
type ElastiCache struct {
	Region, Name string
	Serverless   bool
}

var cacheARN = regexp.MustCompile(`^arn:[a-z-]+:elasticache:([a-z0-9-]+):\d+:(serverlesscache|replicationgroup):([a-z0-9-]+)$`)

// elastiCache reads the ARN of the cache that is at redisURL.
func elastiCache(redisURL string) func(value) (ElastiCache, error) {
	return func(v value) (ElastiCache, error) {
		parts := cacheARN.FindStringSubmatch(v.text)
		if parts == nil {
			return ElastiCache{}, errors.New("it must be the ARN of a serverless cache or of a replication group")
		}
		if u, err := url.Parse(redisURL); err == nil && u.User.Username() == "" {
			return ElastiCache{}, errors.New("BREAKWATER_REDIS_URL has to name the user, as in rediss://default.iam-user@HOST:6379")
		}
		return ElastiCache{Region: parts[1], Name: parts[3], Serverless: parts[2] == "serverlesscache"}, nil
	}
}
