-- Moves the expiry of a permit.
-- ARGV the call that holds it; permit_until

if holds_permit() then
  redis.call('HSET', circuit, 'retry_at', arg.permit_until)
end
return result()
