-- Reads a page of sessions, the most recently used first.
-- ARGV[2..] the latest use to include; the count
-- Result    a record for each, with "id", and "ranked", its last use as the queue has it

local list, found = {}, redis.call('ZREVRANGEBYSCORE', by_use, ARGV[2], '-inf', 'WITHSCORES', 'LIMIT', 0, ARGV[3])
for i = 1, #found, 2 do
  with(with(with(list, '', ''), 'id', found[i]), 'ranked', found[i + 1])
end
return list
