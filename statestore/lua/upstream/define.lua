-- Adds or replaces an upstream's definition, unless the stored one has changed since it was read.
-- ARGV seen, the definition that was read, or "" to add; definition; revision; event; and optionally
--      admin; reset, to delete the circuit, checks, catalogue and errors; and former, the previous key
--      (which may be the same), to drop the tokens and approvals under both keys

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
  drop_trust(arg.key)
  -- A new revision makes any token write that began under the previous definition fail.
  local token_revision, summary, sealed = token_fields(arg.key)
  redis.call('HSET', tokens, token_revision, arg.revision, summary, '', sealed, '')
end
emit(arg.event)
end_lease()
request_check()
return applied()
