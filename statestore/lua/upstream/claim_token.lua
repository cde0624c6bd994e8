-- Reads a token, and grants the sole right to refresh it if nobody else has that.
-- ARGV   optionally holder and lease_until, which give the lease up if that is now
-- Result the token, and "granted"

local _, _, _, holder, lease_until = token_fields(arg.key)
local list = add_token({}, tokens, arg.key)
if arg.holder and (now >= number(tokens, lease_until) or redis.call('HGET', tokens, holder) == arg.holder) then
  redis.call('HSET', tokens, holder, arg.holder, lease_until, arg.lease_until)
  with(list, 'granted', '1')
end
return list
