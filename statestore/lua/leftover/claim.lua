-- Returns the sessions that are due, and makes them due again later, in case the claimant dies.
-- ARGV   now; when they are due again; how many to return
-- Result each id with its upstream session
local list = {}
for _, id in ipairs(redis.call('ZRANGEBYSCORE', due, '-inf', ARGV[1], 'LIMIT', 0, ARGV[3])) do
  redis.call('ZADD', due, ARGV[2], id)
  with(list, id, redis.call('HGET', upstream_sessions, id) or '')
end
return list
