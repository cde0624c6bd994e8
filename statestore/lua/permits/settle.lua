-- Takes one instance's report on its calls to an upstream with max_concurrency, and grants permits to those whose turn has come.
-- A permit is the permission to be in flight. A ticket stands for one call, and a turn is its position in the queue.
-- KEYS   the permits that are held, scored by expiry; the waiting tickets, scored by turn; the same, scored
--        by expiry; and a hash with each caller's last turn, and under ":turn" the last turn that was served
-- ARGV   the limit; now; the expiry for the instance's tickets; the keys' lifetime; how many tickets have finished or given up;
--        how many hold a permit; the ids of those two groups; then the id and the caller of each ticket that waits
-- Result the id of each waiting ticket that has a permit, and ":turn"
local held, waiting, alive, turns = unpack(KEYS)
local limit, now, expiry, lifetime = tonumber(ARGV[1]), ARGV[2], ARGV[3], ARGV[4]
local first_holding = 7 + tonumber(ARGV[5])
local first_waiting = first_holding + tonumber(ARGV[6])
local left, holding = { unpack(ARGV, 7, first_holding - 1) }, { unpack(ARGV, first_holding, first_waiting - 1) }
local wanted, caller_of = {}, {}
for i = first_waiting, #ARGV, 2 do
  wanted[#wanted + 1], caller_of[ARGV[i]] = ARGV[i], ARGV[i + 1]
end

local function remove(key, ids)
  if #ids > 0 then
    redis.call('ZREM', key, unpack(ids))
  end
end

local function renew(key, ids)
  local scored = {}
  for _, id in ipairs(ids) do
    with(scored, expiry, id)
  end
  if #ids > 0 then
    redis.call('ZADD', key, unpack(scored))
    keep_for(key, lifetime)
  end
end

local granted = {}
local function result(turn)
  renew(held, extend(holding, granted))
  local list = { ':turn', turn }
  for _, id in ipairs(granted) do
    with(list, id, '1')
  end
  return list
end

remove(held, left)
local queued = redis.call('EXISTS', waiting) == 1
if queued then
  local gone = extend(redis.call('ZRANGEBYSCORE', alive, '-inf', now, 'LIMIT', 0, 1000), left)
  remove(waiting, gone)
  remove(alive, gone)
end
if #wanted == 0 then
  return result('')
end

-- The instance's own permits count even if the store has lost them, or was unavailable when they were taken.
renew(held, holding)
holding = {}
redis.call('ZREMRANGEBYSCORE', held, '-inf', now)
local free, asking = limit - redis.call('ZCARD', held), {}
for i, score in ipairs(redis.call('ZMSCORE', held, unpack(wanted))) do
  if score then -- an earlier run granted this permit, and its reply was lost
    table.insert(granted, wanted[i])
  else
    table.insert(asking, wanted[i])
  end
end
if #asking == 0 or (not queued and #asking <= free) then
  extend(granted, asking)
  return result('')
end

-- A new ticket's turn is the one after its caller's last, so callers alternate however many calls each has.
if not queued then
  redis.call('DEL', turns)
end
local turn, length = number(turns, ':turn'), redis.call('ZCARD', waiting)
for i, score in ipairs(redis.call('ZMSCORE', waiting, unpack(asking))) do
  if not score then
    local caller = caller_of[asking[i]]
    local next_turn = math.min(math.max(number(turns, caller), turn), turn + length) + 1 -- tickets that have given up cost no turn
    redis.call('HSET', turns, caller, next_turn)
    redis.call('ZADD', waiting, next_turn, asking[i])
    length = length + 1
  end
end
renew(alive, asking)

-- The free permits belong to the front of the queue. Other instances' tickets get theirs when those instances report.
local front, served = free > 0 and redis.call('ZRANGE', waiting, 0, free - 1, 'WITHSCORES') or {}, {}
for i = 1, #front, 2 do
  if caller_of[front[i]] then
    served[#served + 1], turn = front[i], math.max(turn, tonumber(front[i + 1]))
  end
end
remove(waiting, served)
remove(alive, served)
extend(granted, served)
redis.call('HSET', turns, ':turn', turn)
keep_for(waiting, lifetime)
keep_for(turns, lifetime)
return result(string.format('%.0f', turn))
