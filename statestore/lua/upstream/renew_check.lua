-- Extends a lease that is still held, and notes how far its check has got.
-- ARGV holder; lease_until; phase

if not holds_lease() then
  return {}
end
hold_lease()
return { 'applied', '1' }
