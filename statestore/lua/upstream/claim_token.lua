-- Reads a token, and grants the lease to refresh it unless another holder has that lease.
-- ARGV   optionally holder and lease_until. A lease_until of now releases the lease
-- Result the token, and "granted"

local _, _, _, holder, lease_until = token_fields(arg.key)
local list = add_token({}, tokens, arg.key)
if arg.holder and claim_lease(tokens, holder, lease_until, arg.holder, now, arg.lease_until) then
  with(list, 'granted', '1')
end
return list
