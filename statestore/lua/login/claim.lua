-- Hands a login to the first callback that arrives before the login expires.
-- KEYS   the login
-- ARGV   the claimant; now
-- Result its fields

if tonumber(ARGV[2]) < number(KEYS[1], 'expires') then
  redis.call('HSETNX', KEYS[1], 'claimant', ARGV[1])
end
return redis.call('HGETALL', KEYS[1])
