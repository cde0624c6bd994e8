-- Stores a hash, unless it exists.
-- KEYS   the hash
-- ARGV   its lifetime; names and values, of which those with an empty value are left out

if redis.call('EXISTS', KEYS[1]) == 0 then
  for i = 2, #ARGV, 2 do
    if ARGV[i + 1] ~= '' then
      redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 1])
    end
  end
  keep_for(KEYS[1], ARGV[1])
end
return {}
