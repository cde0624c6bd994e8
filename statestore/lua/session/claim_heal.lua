-- Grants or renews the lease to replace an upstream session that has failed.
-- ARGV[3..] the endpoint; that upstream session's generation; the holder; now; the expiry of the lease

if has_generation(ARGV[3], ARGV[4]) then
  claim_lease(session, 'healer', 'healer_until', ARGV[5], ARGV[6], ARGV[7])
end
return result()
