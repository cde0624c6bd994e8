-- Reads the store's format, and sets it only if there is none.
-- KEYS    the format
-- ARGV[1] the format that this build writes
-- Result  "format", and "created" if the store had none

local format = redis.call('GET', KEYS[1])
if format then
  return { 'format', format }
end
redis.call('SET', KEYS[1], ARGV[1])
return { 'format', ARGV[1], 'created', '1' }
