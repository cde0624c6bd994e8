-- Grants the lease to check an upstream, if the check is due and nobody holds the lease. With
-- force, the lease is always granted, and its former holder loses it.
-- ARGV   holder; lease_until; phase; and optionally force
-- Result the upstream's status

local due = redis.call('ZSCORE', schedule, arg.key)
local held_until = redis.call('HGET', checks, 'lease_until')
if not arg.force and held_until and now <= tonumber(held_until) then
  redis.call('ZADD', schedule, held_until, arg.key)
elseif arg.force or (due and tonumber(due) <= now) then
  hold_lease()
  keep_for(checks, arg.lifetime)
end
return add_status({}, arg.key, admin, tokens, circuit, streak, checks, catalogue)
