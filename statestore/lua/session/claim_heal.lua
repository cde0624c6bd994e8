-- Grants or renews the lease to replace a link that has failed.
-- ARGV[3..] the target; the failed generation; the claimant; now; the expiry of the lease

local target, failed, claimant, now, expiry = ARGV[3], ARGV[4], ARGV[5], tonumber(ARGV[6]), ARGV[7]

if not exists() then
  return {}
end
local free = now >= number(session, 'healer_until') or redis.call('HGET', session, 'healer') == claimant
if free and is_linked_to(target, failed) then
  redis.call('HSET', session, 'healer', claimant, 'healer_until', expiry)
end
return result()
