-- Removes an upstream's definition.
-- ARGV revision; event; and optionally forget, to remove all else about it too

if repeated() then
  return applied()
end
if redis.call('HEXISTS', definitions, arg.name) == 0 then
  return {}
end
redis.call('HSET', definitions, ':revision', arg.revision)
redis.call('HDEL', definitions, arg.name)
if arg.forget then
  redis.call('HDEL', admin, arg.name, arg.name .. ':revision')
  redis.call('DEL', circuit, streak, checks, catalogue, errors)
  drop_trust(arg.key)
  redis.call('ZREM', schedule, arg.key)
end
emit(arg.event)
return applied()
