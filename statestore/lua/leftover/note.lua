-- Records a session's upstream session, and drops a few old entries that no scheduler has claimed.
-- ARGV   the session; its upstream session; when it is due; the time before which others are dropped; the lifetime
redis.call('HSET', upstream_sessions, ARGV[1], ARGV[2])
redis.call('ZADD', due, ARGV[3], ARGV[1])
for _, id in ipairs(redis.call('ZRANGEBYSCORE', due, '-inf', ARGV[4], 'LIMIT', 0, 10)) do
  remove(id)
end
keep_both_for(ARGV[5])
return {}
