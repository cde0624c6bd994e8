-- Shared by every script. Times are microseconds since 1970 and lifetimes are
-- milliseconds. Both are passed in and stored as given, since Lua would print
-- them rounded. Every script returns a flat list of names and values, in which
-- an empty name begins a record if there are several.
--
-- The Redis client sends a script again if the reply is lost. So a script that must not take effect
-- twice leaves a "receipt": a short-lived key that tells the second run that the first has happened.

-- Reads a field of a hash as a number. A missing field is 0.
local function number(key, field)
  return tonumber(redis.call('HGET', key, field) or '0')
end

-- Sets a key's lifetime. A lifetime of 0 is no limit.
local function keep_for(key, lifetime)
  if lifetime == '0' then
    redis.call('PERSIST', key)
  else
    redis.call('PEXPIRE', key, lifetime)
  end
end

-- Runs a write, and returns false if Redis is out of memory. A full Redis must not fail a read that also writes.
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

-- Appends one name and value to a list, and returns the list.
local function with(list, name, value)
  list[#list + 1] = name
  list[#list + 1] = value
  return list
end

-- Turns a flat list of names and values into a table.
local function named(list)
  local arg = {}
  for i = 1, #list, 2 do
    arg[list[i]] = list[i + 1]
  end
  return arg
end

-- Appends all items of more to a list, and returns the list.
local function extend(list, more)
  for _, item in ipairs(more) do
    list[#list + 1] = item
  end
  return list
end

local function add_event(stream, keep, at, upstream, body)
  redis.call('XADD', stream, 'MAXLEN', '~', keep, '*', 'at', at, 'upstream', upstream, 'body', body)
end

-- Gives a lease to holder, unless another holder's lease is still running. The lease is two fields of a hash.
local function claim_lease(key, holder_field, until_field, holder, now, expiry)
  local free = tonumber(now) >= number(key, until_field) or redis.call('HGET', key, holder_field) == holder
  if free then
    redis.call('HSET', key, holder_field, holder, until_field, expiry)
  end
  return free
end

-- Adds calls to an upstream's totals, and to those of their minute. Returns true if that minute had none yet.
-- The last five minutes take turns in the fields recent:0 to recent:4, each as "MINUTE CALLS FAILED".
local function count_calls(checks, calls, failed, minute)
  local slot = 'recent:' .. tonumber(minute) % 5
  local stored = redis.call('HMGET', checks, 'calls', 'calls_failed', slot)
  local slot_minute, slot_calls, slot_failed = string.match(stored[3] or '', '(%d+) (%d+) (%d+)')
  if slot_minute ~= minute then
    slot_calls, slot_failed = '0', '0'
  end
  local function sum(a, b)
    return string.format('%.0f', tonumber(a or '0') + tonumber(b))
  end
  redis.call('HSET', checks, 'calls', sum(stored[1], calls), 'calls_failed', sum(stored[2], failed),
    slot, minute .. ' ' .. sum(slot_calls, calls) .. ' ' .. sum(slot_failed, failed))
  return slot_minute ~= minute
end

-- Records a successful call. Successes are reported late, so a success ends only the failures that came before it.
-- Returns true if this is the circuit's first success.
local function note_success(circuit, streak, at)
  local stored = redis.call('HMGET', circuit, 'last_success', 'last_failure', 'doubted')
  local last_success = tonumber(stored[1] or '0')
  if tonumber(at) <= last_success or not unless_full('HSET', circuit, 'last_success', at) then
    return false
  end
  if tonumber(stored[2] or '0') > last_success then
    redis.call('ZREMRANGEBYSCORE', streak, '-inf', at)
  end
  if stored[3] and tonumber(at) > tonumber(stored[3]) then
    redis.call('HDEL', circuit, 'doubted')
  end
  return not stored[1]
end

-- Whether a field of an upstream's checks is the record of a failing tool.
local function is_backoff(field)
  return string.sub(field, 1, 8) == 'backoff:'
end

-- Returns the names of the hash fields for the OAuth token that all callers of an upstream share.
local function token_fields(key)
  local owner = key .. ':shared:'
  return owner .. 'revision', owner .. 'summary', owner .. 'sealed', owner .. 'holder', owner .. 'lease_until'
end

local function add_token(list, tokens, key)
  local token = redis.call('HMGET', tokens, token_fields(key))
  if token[1] then
    extend(list, { 'token_revision', token[1], 'token', token[2], 'token_sealed', token[3] })
  end
  return list
end

-- Appends an upstream's status to a list. The circuit and the checks share no field name, so both fit in one record.
local function add_status(list, key, admin, tokens, circuit, streak, checks, catalogue)
  local name = string.match(key, '^[^:]*')
  add_token(list, tokens, key)
  extend(list, redis.call('HGETALL', circuit))
  extend(list, redis.call('HGETALL', checks))
  with(list, 'failures', tostring(redis.call('ZCARD', streak)))
  with(list, 'summary', redis.call('HGET', catalogue, 'summary') or '')
  local decided = redis.call('HMGET', admin, name, name .. ':revision', key .. ':approved')
  with(list, 'approved', decided[3] or '')
  return with(with(list, 'admin', decided[1] or ''), 'admin_revision', decided[2] or '')
end
