-- Reads a hash, unless the instance has its current revision.
-- KEYS   the hash
-- ARGV   optionally the revision that the instance has
-- Result its fields, or only ":revision"

if ARGV[1] and redis.call('HGET', KEYS[1], ':revision') == ARGV[1] then
  return { ':revision', ARGV[1] }
end
return redis.call('HGETALL', KEYS[1])
