-- Swaps in a new link if the failed one is still in place, and ends the lease.
-- Only the links to the last two targets are kept.
-- ARGV[3..] the target; the failed generation; the new link; a new revision

local target, failed, link, revision = ARGV[3], ARGV[4], ARGV[5], ARGV[6]

if not exists() then
  return {}
end
if is_linked_to(target, failed) then
  local latest, former = unpack(redis.call('HMGET', session, 'target', 'former_target'))
  redis.call('HSET', session, 'link:' .. target, link, 'revision', revision)
  redis.call('HDEL', session, 'healer', 'healer_until')
  if latest ~= target then
    redis.call('HSET', session, 'target', target, 'former_target', latest)
    if former and former ~= target then
      redis.call('HDEL', session, 'link:' .. former)
    end
  end
end
return result()
