-- Adds or replaces an upstream's definition, if the stored one is still the one that was seen.
-- ARGV seen, or "" to add; definition; revision; event; and optionally admin,
--      reset to forget what was known under its URL, and former, the key whose tokens and approval go

if repeated() then
  return applied()
end
if (redis.call('HGET', definitions, arg.name) or '') ~= arg.seen then
  return {}
end
redis.call('HSET', definitions, arg.name, arg.definition, ':revision', arg.revision)
if arg.admin then
  set_admin()
end
if arg.reset then
  redis.call('DEL', circuit, streak, checks, catalogue, errors)
end
if arg.former then
  drop_trust(arg.former)
end
emit(arg.event)
end_lease()
wake()
return applied()
