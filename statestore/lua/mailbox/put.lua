-- Fills slots of a mailbox that is open. A slot that is full stays as it is, unless its name begins with "~".
-- KEYS   the mailbox (a hash)
-- ARGV   a lifetime, which opens the mailbox, or 0 if it has to be open already; the slots' names and values
-- Result "open" if the mailbox is open, and "taken" if some slot has another value

local box = KEYS[1]
if ARGV[1] == '0' and redis.call('EXISTS', box) == 0 then
  return {}
end
local list = { 'open', '1' }
for i = 2, #ARGV, 2 do
  if string.sub(ARGV[i], 1, 1) == '~' then
    redis.call('HSET', box, ARGV[i], ARGV[i + 1])
  elseif redis.call('HSETNX', box, ARGV[i], ARGV[i + 1]) == 0 and redis.call('HGET', box, ARGV[i]) ~= ARGV[i + 1] then
    with(list, 'taken', '1')
  end
end
if ARGV[1] ~= '0' then
  keep_for(box, ARGV[1])
end
return list
