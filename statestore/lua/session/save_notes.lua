-- Sets and removes notes.
-- ARGV[3..] names and values, a new revision first. An empty value removes its note

for i = 3, #ARGV, 2 do
  if ARGV[i + 1] == '' then
    redis.call('HDEL', session, ARGV[i])
  else
    redis.call('HSET', session, ARGV[i], ARGV[i + 1])
  end
end
return result()
