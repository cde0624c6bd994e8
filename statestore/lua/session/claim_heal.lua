-- Grants or renews the lease to replace a link that has failed.
-- ARGV[3..] the failed generation; the claimant; now; the expiry of the lease

local failed, claimant, now, expiry = ARGV[3], ARGV[4], tonumber(ARGV[5]), ARGV[6]

if not exists() then
  return {}
end
local free = now >= number(session, 'healer_until') or redis.call('HGET', session, 'healer') == claimant
if free and is_linked_to(failed) then
  redis.call('HSET', session, 'healer', claimant, 'healer_until', expiry)
end
return result()
