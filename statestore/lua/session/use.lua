-- Reads a session and starts its lifetime again. If the instance already has
-- the current revision, only the field "revision" is returned.
-- ARGV[3..] now; the lifetime; the revision that the instance has

unless_full('HSET', session, 'used', ARGV[3])
keep_for(session, ARGV[4])
if redis.call('HGET', session, 'revision') == ARGV[5] then
  return { 'revision', ARGV[5] }
end
return result()
