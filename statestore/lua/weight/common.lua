-- Shared by the scripts that bound the bytes of a caller's sessions. Only sessions above a small size are counted.
-- KEYS    the caller's sessions, scored by last use; the large ones, scored by a last use that may be out of date;
--         their sizes, and ":total"
-- ARGV[1] a session id
local by_use, large, sizes, id = KEYS[1], KEYS[2], KEYS[3], ARGV[1]

local function remove(member)
  local size = number(sizes, member)
  if size > 0 then
    redis.call('HDEL', sizes, member)
    redis.call('ZREM', large, member)
    if redis.call('HINCRBY', sizes, ':total', -size) <= 0 then
      redis.call('DEL', large, sizes)
    end
  end
  return size
end
