-- Stores a new session.
-- ARGV[3..] its lifetime; names and values

if redis.call('EXISTS', session) == 0 then
  redis.call('HSET', session, 'caller', ARGV[1], 'upstream', ARGV[2])
  set_fields(4)
  keep_for(session, ARGV[3])
end
return {}
