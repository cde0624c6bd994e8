-- Adds what an instance has seen since its last write: counts, and records of calls. They share
-- one script, because a function writes after each call, and a hosted Redis bills each command.
-- KEYS   a receipt for this write; the calls (a stream); their totals (a hash); the counts of minutes (hashes)
-- ARGV   now; the history's limit; the records dropped; the counts' lifetime; the most fields in a hash; the name under which
--        tools beyond that limit are counted together; the kind of write, which is "start" or "undo" for a strict call.
--        Then lists, each after its length: slots and text of each chunk; the numbers to delete; for each hash, fields and counts
-- Result "last", the number of the last line
local receipt, calls, totals = KEYS[1], KEYS[2], KEYS[3]
local now, limit, dropped, lifetime, max_fields, other_tools, kind = unpack(ARGV, 1, 7)

local position = 8
-- Returns the first and the last index in ARGV of the next list.
local function next_list()
  local first, length = position + 1, tonumber(ARGV[position])
  position = first + length
  return first, position - 1
end

-- Appends the chunks after the number `last`, and returns the new last number, or nil if the stream already has higher numbers.
local function append(last, from, to)
  for i = from, to, 2 do
    last = last + tonumber(ARGV[i])
    local oldest = whole(math.max(last - tonumber(limit) + 1, 0))
    local reply = redis.pcall('XADD', calls, 'MINID', oldest, whole(last) .. '-0', 'at', now, 'slots', ARGV[i], 'text', ARGV[i + 1])
    if type(reply) ~= 'string' then
      return nil
    end
  end
  return last
end

local function add_calls(from, to)
  local slots = 0
  for i = from, to, 2 do
    slots = slots + tonumber(ARGV[i])
  end
  local last = append(redis.call('HINCRBY', totals, 'last', slots) - slots, from, to)
  if not last then -- the totals have been evicted, so the numbers start again
    redis.call('DEL', calls)
    last = append(0, from, to)
    redis.call('HSET', totals, 'last', whole(last))
  end
  return last
end

-- A field that would make the hash too large is counted under other_tools instead.
-- If every field is new, the hash may be new too, and so gets its lifetime.
local function add_counts(hash, from, to)
  local may_be_new = true
  for i = from, to, 2 do
    local field, count = ARGV[i], ARGV[i + 1]
    local is_new = redis.call('HINCRBY', hash, field, count) == tonumber(count)
    local before_tool = is_new and string.match(field, '^(%S+ %S+ ).')
    if before_tool and redis.call('HLEN', hash) > tonumber(max_fields) then
      redis.call('HDEL', hash, field)
      redis.call('HINCRBY', hash, before_tool .. other_tools, count)
    end
    may_be_new = may_be_new and is_new
  end
  if may_be_new then
    keep_for(hash, lifetime)
  end
end

-- The receipt of a start holds its line's number. An undo that overtakes its start
-- leaves the same receipt, so the late start then writes nothing.
if not redis.call('SET', receipt, '0', 'NX', 'PX', 30000) then
  local last = redis.call('GET', receipt)
  if kind == 'undo' and last ~= '0' then
    redis.call('XDEL', calls, last .. '-0')
  end
  return { 'last', last }
end
local result = {}
local from, to = next_list()
if from <= to then
  result = { 'last', whole(add_calls(from, to)) }
end
if kind == 'start' then
  redis.call('SET', receipt, result[2], 'PX', 30000)
end
from, to = next_list()
for i = from, to do
  redis.call('XDEL', calls, ARGV[i] .. '-0')
end
if dropped ~= '0' then
  redis.call('HINCRBY', totals, 'dropped', dropped)
end
for i = 4, #KEYS do
  add_counts(KEYS[i], next_list())
end
return result
