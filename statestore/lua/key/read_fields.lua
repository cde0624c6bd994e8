-- Reads some fields of a hash.
-- KEYS   the hash
-- ARGV   their names
-- Result the fields that exist

local list = {}
for i, value in ipairs(redis.call('HMGET', KEYS[1], unpack(ARGV))) do
  if value then
    with(list, ARGV[i], value)
  end
end
return list
