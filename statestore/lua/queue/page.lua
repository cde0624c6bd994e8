-- Reads sessions from the most recently used on.
-- ARGV[2..] the latest use to include; the count
-- Result    a record for each, with "id" and "ranked"

local list, found = {}, redis.call('ZREVRANGEBYSCORE', by_use, ARGV[2], '-inf', 'WITHSCORES', 'LIMIT', 0, ARGV[3])
for i = 1, #found, 2 do
  with(with(with(list, '', ''), 'id', found[i]), 'ranked', found[i + 1])
end
return list
