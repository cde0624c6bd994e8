-- Moves a session that is in the queue to the back of the queue.
-- ARGV[2..] now; the session's expiry, or +inf

if unless_full('ZADD', by_use, 'XX', ARGV[2], id) then
  redis.call('ZADD', by_expiry, 'XX', ARGV[3], id)
  outlast_sessions(ARGV[2])
end
return {}
