-- Replaces one entry of a group of kept calls, if it is still as the instance has seen it.
-- KEYS   the group's entries, and their answers (hashes)
-- ARGV   the entry's name; the text that it must have, or "" for none; its new text, or "" to remove it; its answer, or ""
--        to leave the answer as it is; the shortest lifetime that the group is to have left; and "1" if the group must have no entry at all
-- Result the group's entries

local entries, answers = unpack(KEYS)
local name, seen, text, answer, lifetime, only_first = unpack(ARGV)

local changed = (redis.call('HGET', entries, name) or '') ~= seen
if changed or (only_first == '1' and redis.call('EXISTS', entries) == 1) then
  return redis.call('HGETALL', entries)
end
if text == '' then
  redis.call('HDEL', entries, name)
  redis.call('HDEL', answers, name)
  return redis.call('HGETALL', entries)
end
if answer ~= '' then
  redis.call('HSET', answers, name, answer)
end
redis.call('HSET', entries, name, text)
local left = math.max(redis.call('PTTL', entries), tonumber(lifetime))
redis.call('PEXPIRE', entries, left)
redis.call('PEXPIRE', answers, left)
return redis.call('HGETALL', entries)
