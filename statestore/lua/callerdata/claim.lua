-- Reads one of a caller's records, and grants the lease on it unless another holder has that lease.
-- KEYS   the records, and their leases (hashes)
-- ARGV   the record's name; the holder; now; when the lease ends, which is now to release it; the lifetime of the leases
-- Result "text", and "granted"

local records, leases = unpack(KEYS)
local name, holder, now, expiry, lifetime = unpack(ARGV)

local list = { 'text', redis.call('HGET', records, name) or '' }
if claim_lease(leases, name .. ':holder', name .. ':until', holder, now, expiry) then
  keep_for(leases, lifetime)
  with(list, 'granted', '1')
end
return list
