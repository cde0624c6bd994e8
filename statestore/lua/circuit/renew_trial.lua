-- Moves the expiry of a permit.
-- ARGV[2..] the call that holds it; the new expiry

if holds_permit(ARGV[2]) then
  redis.call('HSET', circuit, 'retry_at', ARGV[3])
end
return result()
