-- Swaps in a new link if the failed one is still in place, and ends the lease.
-- ARGV[3..] the failed generation; names and values, a new revision first

if not exists() then
  return {}
end
if is_linked_to(ARGV[3]) then
  set_fields(4)
  redis.call('HDEL', session, 'healer', 'healer_until')
end
return result()
