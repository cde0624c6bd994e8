-- Stores what a check found at one replica. The check holds the lease on the replica's upstream.
-- ARGV as for finish_check, but only what concerns an endpoint

if repeated() then
  return applied()
end
store_check()
return applied()
