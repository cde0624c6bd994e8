-- Reads the counts of some minutes.
-- KEYS   the minutes
-- Result a record for each

local list = {}
for _, key in ipairs(KEYS) do
  extend(with(list, '', ''), redis.call('HGETALL', key))
end
return list
