-- Shared by every script. Times are microseconds since 1970 and lifetimes are
-- milliseconds. Both are passed in and stored as given, since Lua would print
-- them rounded. Every script returns a flat list of names and values.

local function number(key, field)
  return tonumber(redis.call('HGET', key, field) or '0')
end

-- A lifetime of 0 is no limit.
local function keep_for(key, lifetime)
  if lifetime == '0' then
    redis.call('PERSIST', key)
  else
    redis.call('PEXPIRE', key, lifetime)
  end
end

-- A full Redis refuses writes. That must not fail a read that writes in passing.
local function unless_full(...)
  local reply = redis.pcall(...)
  if type(reply) ~= 'table' or not reply.err then
    return true
  end
  if not string.find(reply.err, 'OOM', 1, true) then
    error(reply)
  end
  return false
end

local function with(list, name, value)
  list[#list + 1] = name
  list[#list + 1] = value
  return list
end
