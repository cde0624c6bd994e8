-- Replaces the upstream session if the failed one is still stored, and ends the lease. Only the
-- upstream sessions on the last two endpoints are kept, which "target" and "former_target" name.
-- ARGV[3..] the endpoint; the failed generation; the new upstream session; a new revision;
--           the names and values of notes that go with that upstream session

local endpoint, failed, replacement, revision = ARGV[3], ARGV[4], ARGV[5], ARGV[6]

if has_generation(endpoint, failed) then
  local latest, former = unpack(redis.call('HMGET', session, 'target', 'former_target'))
  redis.call('HSET', session, 'link:' .. endpoint, replacement, 'revision', revision, unpack(ARGV, 7))
  redis.call('HDEL', session, 'healer', 'healer_until')
  if latest ~= endpoint then
    redis.call('HSET', session, 'target', endpoint, 'former_target', latest)
    if former and former ~= endpoint then
      redis.call('HDEL', session, 'link:' .. former)
    end
  end
end
return with(result(), ':lifetime', tostring(redis.call('PTTL', session)))
