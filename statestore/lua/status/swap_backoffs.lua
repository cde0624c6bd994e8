-- Replaces the records of failing tools, each only if it is still as the instance has seen it.
-- KEYS   the upstream's checks
-- ARGV   its lifetime; then for each record its field, the text that it must have ("" for none, "*" for any), and its new text ("" to remove it)
-- Result all records
local checks = KEYS[1]
for i = 2, #ARGV, 3 do
  local field, seen, text = unpack(ARGV, i, i + 2)
  if seen == '*' or (redis.call('HGET', checks, field) or '') == seen then
    if text == '' then
      redis.call('HDEL', checks, field)
    else
      redis.call('HSET', checks, field, text)
    end
  end
end
keep_for(checks, ARGV[1])
local list, all = {}, redis.call('HGETALL', checks)
for i = 1, #all, 2 do
  if is_backoff(all[i]) then
    with(list, all[i], all[i + 1])
  end
end
return list
