-- Adds an instance's counts to those of a minute.
-- KEYS   the minute (a hash); a receipt for this run of the script
-- ARGV   its lifetime; names and counts

if redis.call('SET', KEYS[2], '1', 'NX', 'PX', 5000) then
  local may_be_new = true
  for i = 2, #ARGV, 2 do
    may_be_new = redis.call('HINCRBY', KEYS[1], ARGV[i], ARGV[i + 1]) == tonumber(ARGV[i + 1]) and may_be_new
  end
  if may_be_new then
    keep_for(KEYS[1], ARGV[1])
  end
end
return {}
